# The CamDiff paper's study: its four baselines and ours, with and without generated data, over three seeds.
# It wants a GPU. The report holds the paper's Tables 2 to 5, intervals on every difference, and a shortcut check.
# Finished cells are reused, so a model or a seed can be added later.
job: camdiff
name: study

train: data/TrainDataset    # COD10K and CAMO
test:                       # these four names also bring the paper's figures into the report
  camo: data/TestDataset/CAMO
  chameleon: data/TestDataset/CHAMELEON
  cod10k: data/TestDataset/COD10K
  nc4k: data/TestDataset/NC4K
salient_train: data/DUTS-TR
salient_test: data/ECSSD

generate:
  generator: diffusion

models:                     # each has its published recipe as its defaults
  sinet:
  pfnet:
  c2fnet:
  zoomnet:
  dinocod:
training_sets: [original, generated, original+salient, generated+salient]
seeds: [0, 1, 2]

inception: timm/inception_v3.tv_in1k

# Anyone's maps join as a row. `camoflow export study-camo-generated --out DIR` gives them the generated images.
# saved_maps:
#   SegMaR:
#     camo: maps/segmar/CAMO
#     camo-generated: maps/segmar/Diff-CAMO
