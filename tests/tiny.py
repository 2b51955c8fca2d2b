"""Tiny random backbones of the real classes, saved as folders so that tests load them as users do."""

import string

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

CORPUS = [
    "User: What colour is the square? Give a very brief answer. Assistant: Red. Green. Blue. Yes. No. Because",
    "Describe the image in one short sentence. a photo of a dog. the square is red green blue near the wall cat",
]
SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
VISION = SIZES | {"image_size": 32, "patch_size": 8}
SMOL_TOKENS = ["<|im_start|>", "<fake_token_around_image>", "<global-img>", "<image>", "<end_of_utterance>"]
SMOL_TOKENS += [f"<row_{y}_col_{x}>" for y in range(1, 5) for x in range(1, 5)]
SMOL_TEMPLATE = (
    "<|im_start|>{% for message in messages %}{{ message.role | capitalize }}:"
    "{% if message.content[0].type != 'image' %} {% endif %}"
    "{% for part in message.content %}{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}"
    "<end_of_utterance>\n{% endfor %}{% if add_generation_prompt %}Assistant:{% endif %}"
)


def byte_tokenizer(specials=(), wrapped=False):
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    backend.train_from_iterator(
        CORPUS, trainers.BpeTrainer(vocab_size=400, initial_alphabet=alphabet, show_progress=False)
    )
    backend.add_special_tokens([*specials, "<|start|>", "<|endoftext|>"])  # CLIP pools at the highest id
    if wrapped:
        ends = [(token, backend.token_to_id(token)) for token in ("<|start|>", "<|endoftext|>")]
        backend.post_processor = processors.TemplateProcessing("<|start|> $A <|endoftext|>", special_tokens=ends)
    return hf.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<|endoftext|>", pad_token="<|endoftext|>")


def bert_tokenizer():
    """With BERT's ids for the marks at which Grounding DINO separates phrases."""
    words = [f"[unused{index}]" for index in range(1030)]
    words[200:252] = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    for index, token in {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]", 1012: "."}.items():
        words[index] = token
    return hf.BertTokenizer(vocab={word: index for index, word in enumerate(words)})


def save_backbones(root):
    torch.manual_seed(0)
    smol, plain, clip = byte_tokenizer(SMOL_TOKENS), byte_tokenizer(), byte_tokenizer(wrapped=True)
    ends = {"bos_token_id": clip.eos_token_id - 1, "eos_token_id": clip.eos_token_id, "pad_token_id": 0}
    clip_text = SIZES | ends | {"vocab_size": len(clip), "max_position_embeddings": 16}
    llama = SIZES | {"model_type": "llama", "vocab_size": len(smol), "num_key_value_heads": 1, "initializer_range": 0.2}
    vlm = hf.Idefics3Config(
        vision_config=VISION | {"num_hidden_layers": 3},
        text_config=llama,
        scale_factor=2,
        pad_token_id=0,
        initializer_range=0.2,
        image_token_id=smol.convert_tokens_to_ids("<image>"),
    )
    tiles = hf.Idefics3ImageProcessorPil(max_image_size={"longest_edge": 32}, size={"longest_edge": 128})
    gpt2 = hf.GPT2Config(
        vocab_size=len(plain), n_embd=32, n_layer=2, n_head=2, initializer_range=0.2, bos_token_id=0, eos_token_id=0
    )
    dino = hf.GroundingDinoConfig(
        backbone_config=hf.SwinConfig(embed_dim=8, depths=[1, 1], num_heads=[1, 1], patch_size=32, out_indices=[1, 2]),
        text_config=SIZES | {"model_type": "bert", "vocab_size": 1030},
        **{f"{side}_{name}": 2 for side in ("encoder", "decoder") for name in ("layers", "attention_heads")},
        **{"d_model": 32, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "num_queries": 12, "num_feature_levels": 2},
    )
    owl = hf.OwlViTForObjectDetection(hf.OwlViTConfig(text_config=clip_text, vision_config=VISION, projection_dim=32))
    for head in (owl.box_head, owl.class_head):  # OWL-ViT's own initialisation saturates every box and score
        for weight in head.parameters():
            torch.nn.init.normal_(weight, std=0.05)
    folders = {
        "vlm": (
            hf.Idefics3ForConditionalGeneration(vlm),
            hf.Idefics3Processor(tiles, smol, image_seq_len=4, chat_template=SMOL_TEMPLATE),
        ),
        "owl": (owl, clip, hf.OwlViTImageProcessorPil()),
        "clip": (
            hf.CLIPModel(hf.CLIPConfig(text_config=clip_text, vision_config=VISION, projection_dim=32)),
            clip,
            hf.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=32),
        ),
        "gpt2": (hf.GPT2LMHeadModel(gpt2), plain),
        "dino": (hf.GroundingDinoForObjectDetection(dino), bert_tokenizer(), hf.GroundingDinoImageProcessorPil()),
    }
    for name, parts in folders.items():
        for part in parts:
            part.save_pretrained(root / name)
    paths = {name: str(root / name) for name in folders}
    return {
        "default": {"vlm": paths["vlm"], "detector": paths["owl"]},
        "paper": {
            "image_encoder": paths["clip"],
            "question_encoder": paths["clip"],
            "decoder": paths["gpt2"],
            "detector": paths["dino"],
        },
    }
