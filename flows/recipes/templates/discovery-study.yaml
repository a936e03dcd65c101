# The comparisons of "Object Discovery by Request". It wants a GPU, and the `yolo` extra for the rows that name it.
# Each row says what it changes from the recipe. Rows that come to the same thing are trained once.
job: discovery
name: odr-study

examples: data/valid        # examples are drawn from its boxes
label: bottle
shots: 10
scenes: data/valid          # here its labels are not read
labelled: data/valid
test:
  site: data/test

preset: paper
models:
  yolo: {weights: scratch}  # or your own .pt file
  found: {max_boxes: 4}
seeds: [0]

comparisons:
  Methods:
    lost: {model: lost, settings: {max_boxes: 4}}
    tokencut: {model: tokencut, settings: {max_boxes: 4}}
    found: {model: found}
    yolo: {model: yolo}
    odr: {model: odr}
    odr, pasted foreground: {model: odr, settings: {foreground: pasted}}
    exemplar: {preset: default}
  Real labels against pseudo data:
    yolo, real labels: {model: yolo, data: [labelled], settings: {epochs: 50}}
    yolo, pseudo data: {model: yolo}
    exemplar, real labels: {preset: default, data: [labelled]}
    exemplar, pseudo data: {preset: default}
  With and without pseudo training:
    found, plain scenes: {model: found, data: [scenes]}
    found, pseudo data: {model: found}
    odr, random weights: {model: odr, data: [scenes], settings: {epochs: 1, learning_rate: 1.0e-9}}
    odr, plain scenes: {model: odr, data: [scenes], settings: {epochs: 20}}
    odr, pseudo data: {model: odr}
  Object rules:
    RandPaste: {model: yolo, pseudo: {object_rule: randpaste, background_rule: randpaste}}
    AugColor: {model: yolo, pseudo: {object_rule: augcolor, background_rule: randpaste}}
    AugReal: {model: yolo, pseudo: {background_rule: randpaste}}
  Background rules:
    RandPaste: {model: yolo, pseudo: {background_rule: randpaste}}
    Inpaint: {model: yolo, pseudo: {background_rule: inpaint}}
    PaintPaste: {model: yolo}
  Modules:
    all: {model: odr}
    without SFD: {model: odr, settings: {sfd: false}}
    without OCL: {model: odr, settings: {ocl: false}}
    without BRL: {model: odr, settings: {brl: false}}
  Slots:
    2 slots: {model: odr, settings: {slots: 2}}
    4 slots: {model: odr}
    6 slots: {model: odr, settings: {slots: 6}}
    8 slots: {model: odr, settings: {slots: 8}}
  Mask rate:
    0%: {model: odr, settings: {mask_rate: 0}}
    20%: {model: odr}
    50%: {model: odr, settings: {mask_rate: 0.5}}
