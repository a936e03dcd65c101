# Counts the footage in a folder that has not been counted yet, and writes the survey's page again.
# Try it with `camoflow run count.yaml`. For every night: `camoflow schedule count.yaml --cron "0 2 * * *"`.
job: count
name: bridge
model: bottles-small            # a detector's name, or its .camoflow file

count:
  footage: data/footage         # videos and photos; paths are relative to this file
  out: survey                   # keeps the count, your checks and report.html
  # line: [960, 0, 960, 1080]   # count only what crosses this line
  # region: [0, 300, 1920, 900] # leave out the banks
  # cameras: cameras.csv        # their positions and clocks
  # title: Litter at the bridge # of the page

device: auto
