# Trains each model with and without generated data, and scores it on clean, generated and salient test sets.
# Run it with `camoflow run camdiff.yaml`. Data is a folder (relative to this file) or a dataset's name.
job: camdiff
name: camdiff               # the datasets and models that it makes start with this

train: data/train           # images and masks; a list trains on several
test:
  camo: data/CAMO
  chameleon: data/CHAMELEON

# Photos of obvious objects, with masks. Both are optional, and may be one folder with train/ and test/ in it.
salient_train: data/salient # teaches two further models to leave such objects alone
salient_test: data/salient  # shows whether a gain carries over to real photos

generate:
  generator: diffusion      # wants a GPU; without one, use `paste` and give `objects`
  # objects: data/salient   # for paste: images with masks, to cut objects from
  variants: 1               # generated versions of each training image
  # preset: fast            # for diffusion: a third of the work, and other pictures
  # prompts: [moth, frog]   # for diffusion, where a file's name gives no class

models:
  dinocod:
    backbone: facebook/dinov2-base

seeds: [0]                  # each model is trained once per seed; generation uses the first
device: auto
