# Makes pseudo data from a few examples and unlabelled photos, and trains a detector on it.
# Run it with `camoflow run discovery.yaml`. Data is a folder (relative to this file) or a dataset's name.
job: discovery
name: bottles               # the detector's name; the datasets that it makes start with this

examples: data/examples     # about ten transparent PNGs, crops or photos of the object; or images with boxes
# label: bottle             # which boxes to draw examples from, and to score against; a list names several kinds
# shots: 10                 # how many of those boxes to draw, of each kind
scenes: data/scenes         # photos or videos of the site; labels beside them are never read
# every: 1                  # seconds between a video's frames
# look_alikes: data/cups    # things that should not be found
# labelled: data/corrected  # real images whose boxes you have checked; they are trained on too

# test:                     # labelled photos that are not among the scenes
#   site: data/test

# distil: true              # end with a small detector, NAME-small, which is quick enough for video
# count:                    # and count a folder's new footage with it
#   footage: data/footage
#   out: survey

preset: default             # `paper` is the paper's recipe and network
seeds: [0]
device: auto
