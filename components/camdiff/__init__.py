"""CamDiff (Luo et al., 2023): add salient objects to camouflage images without touching their labels."""
