"""Small random networks of the real classes, saved to folders as a user's would be."""

from functools import cached_property

from benchmarks.random_models import letter_tokenizer

# A barely trained `exemplar` scores every box about 0.02. With these settings it lists, checks and labels them anyway.
FAINT_BOXES = {
    "min_proposal_score": 0.01,
    "min_checked_score": 0.01,
    "min_refined_score": 0.01,
    "min_labelled_score": 0.01,
    "max_checked_boxes": 20,
    "unchecked_factor": 1,
    "min_threshold": 0.01,
}


class Folders:
    def __init__(self, root):
        self.root = root

    def _seeded(self, name):
        import torch

        torch.manual_seed(0)
        return str(self.root / name)

    @cached_property
    def dino(self):
        from transformers import Dinov2Config, Dinov2Model

        folder = self._seeded("dino")
        config = Dinov2Config(hidden_size=32, num_hidden_layers=4, num_attention_heads=2, mlp_ratio=2, image_size=56)
        Dinov2Model(config).save_pretrained(folder)
        return folder

    @cached_property
    def vit(self):
        return self._timm("vit", "vit_tiny_patch16_224", embed_dim=32, depth=2, num_heads=2)

    @cached_property
    def resnet(self):
        return self._timm("resnet", "resnet10t", channels=(16, 32, 48, 64))

    @cached_property
    def inception(self):
        return self._timm("inception", "test_resnet")

    def _timm(self, name, architecture, **arguments):
        import timm
        from timm.models._hub import save_for_hf

        folder = self._seeded(name)
        save_for_hf(timm.create_model(architecture, **arguments), folder, model_args=arguments, safe_serialization=True)
        return folder

    def _tokenizer(self):
        return letter_tokenizer(self.root / "vocabulary", 32)

    _SIZES = (("hidden_size", 16), ("intermediate_size", 32), ("num_hidden_layers", 1), ("num_attention_heads", 2))
    _TEXT = (*_SIZES, ("vocab_size", 64), ("max_position_embeddings", 32), ("bos_token_id", 0), ("eos_token_id", 1))

    @cached_property
    def clip(self):
        from transformers import CLIPConfig, CLIPImageProcessor, CLIPModel, CLIPProcessor

        folder = self._seeded("clip")
        vision = dict(self._SIZES, image_size=32, patch_size=8)
        CLIPModel(CLIPConfig(text_config=dict(self._TEXT), vision_config=vision, projection_dim=16)).save_pretrained(
            folder
        )
        images = CLIPImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
        CLIPProcessor(images, self._tokenizer()).save_pretrained(folder)
        return folder

    @cached_property
    def inpainter(self):
        from diffusers import AutoencoderKL, DDIMScheduler, StableDiffusionInpaintPipeline, UNet2DConditionModel
        from transformers import CLIPTextConfig, CLIPTextModel

        folder = self._seeded("inpainter")
        unet = UNet2DConditionModel(
            sample_size=16,
            in_channels=9,
            block_out_channels=(8, 16),
            layers_per_block=1,
            norm_num_groups=4,
            down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
            up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
            cross_attention_dim=16,
        )
        vae = AutoencoderKL(
            block_out_channels=(8, 16),
            norm_num_groups=4,
            down_block_types=("DownEncoderBlock2D",) * 2,
            up_block_types=("UpDecoderBlock2D",) * 2,
        )
        text_encoder = CLIPTextModel(CLIPTextConfig(**dict(self._TEXT)))
        scheduler = DDIMScheduler(steps_offset=1, clip_sample=False)
        parts = (vae, text_encoder, self._tokenizer(), unet, scheduler, None, None)
        StableDiffusionInpaintPipeline(*parts, requires_safety_checker=False).save_pretrained(folder)
        return folder

    def settings(self, architecture):
        """The quickest settings that still go through all of an architecture's code."""
        baseline = {"backbone": self.resnet, "input_side": 64, "batch_size": 4}
        own = {
            "dinocod": {"backbone": self.dino, "input_side": 56},
            "exemplar": {
                "backbone": self.dino,
                "checker": self.dino,
                "real_windows": 16,
                "refiner_views": 32,
                "example_windows": 8,
            },
            "student": {"backbone": self.resnet, "views": 32, "view_side": 128},
            "odr": {"backbone": self.vit, "input_side": 64, "decoder_blocks": 1},
            "found": {"backbone": self.vit, "steps_per_epoch": 6, "coarse_steps": 2, "batch_size": 2},
            "lost": {"backbone": self.vit},
            "tokencut": {"backbone": self.vit},
            "yolo": {"weights": "scratch", "input_side": 64},
        }
        return {"epochs": 1, **own.get(architecture, baseline)}
