"""Tiny random chat models of real classes, each with the habits of its family's tokenizer and template."""

import torch
import transformers as hf
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from tests.tiny import CORPUS, SIZES, VISION

TEXT = SIZES | {"num_key_value_heads": 1, "initializer_range": 0.2}
LIVELY = {"initializer_range": 0.2}  # so that the photo changes what is said
CHATML = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
NEED_TORCHVISION = ("qwen2_5_vl", "qwen3_vl", "internvl")


def template(start, turn, image, close, reply):
    parts = (
        f"{{% for part in message.content %}}{{{{ {image!r} if part.type == 'image' else part.text }}}}{{% endfor %}}"
    )
    turns = f"{{% for message in messages %}}{{{{ {turn} }}}}{parts}{{{{ {close!r} }}}}{{% endfor %}}"
    return f"{start}{turns}{{% if add_generation_prompt %}}{{{{ {reply!r} }}}}{{% endif %}}"


def trained(backend, specials, alphabet):
    corpus = [*CORPUS, *["Why?\nGive\n\nWhat colour?\nuser\nmodel\nassistant\n"] * 5]
    trainer = trainers.BpeTrainer(
        vocab_size=420, initial_alphabet=alphabet, special_tokens=specials, show_progress=False
    )
    backend.train_from_iterator(corpus, trainer)
    return backend


def qwen_tokenizer(specials, **named):
    """A question mark and the line break after it are one token."""
    backend = Tokenizer(models.BPE())
    words = pre_tokenizers.Split(Regex(r" ?\p{L}+| ?[^\s\p{L}]+\n*|\s+"), "isolated")
    backend.pre_tokenizer = pre_tokenizers.Sequence([words, pre_tokenizers.ByteLevel(False, use_regex=False)])
    backend.decoder = decoders.ByteLevel()
    backend = trained(backend, [*CHATML, *specials, *named.values()], pre_tokenizers.ByteLevel.alphabet())
    ends = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}
    return hf.PreTrainedTokenizerFast(tokenizer_object=backend, extra_special_tokens=named, **ends)


def sentencepiece_tokenizer(specials, prepend, **named):
    """It opens every text with its own start token, and perhaps with a space."""
    backend = Tokenizer(models.BPE())
    words = pre_tokenizers.Metaspace(prepend_scheme=prepend)
    backend.pre_tokenizer = pre_tokenizers.Sequence([words, pre_tokenizers.Split(Regex("\n+"), "isolated")])
    backend.decoder = decoders.Metaspace(prepend_scheme=prepend)
    backend = trained(backend, ["<pad>", "<eos>", "<bos>", *specials, *named.values()], [*map(chr, range(33, 127))])
    backend.post_processor = processors.TemplateProcessing("<bos> $A", special_tokens=[("<bos>", 2)])
    ends = {"bos_token": "<bos>", "eos_token": "<eos>", "pad_token": "<pad>"}
    return hf.PreTrainedTokenizerFast(tokenizer_object=backend, extra_special_tokens=named, **ends)


def llava():
    tokenizer = sentencepiece_tokenizer([], "first", image_token="<image>")
    config = hf.LlavaConfig(
        vision_config=VISION | {"model_type": "clip_vision_model"},
        text_config=TEXT | {"model_type": "llama", "vocab_size": len(tokenizer), "eos_token_id": 1},
        image_token_index=tokenizer.image_token_id,
    )
    processor = hf.LlavaProcessor(
        hf.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=32),
        tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=template("", "message.role | upper ~ ': '", "<image>\n", " ", "ASSISTANT:"),
    )
    return config, processor


def gemma3():
    """Its window is shorter than a prompt."""
    images = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"}
    tokenizer = sentencepiece_tokenizer(["<start_of_turn>", "<end_of_turn>"], "never", **images)
    text = {"vocab_size": len(tokenizer), "head_dim": 16, "sliding_window": 12, "final_logit_softcapping": 5.0}
    config = hf.Gemma3Config(
        vision_config=VISION,
        text_config=TEXT | text | {"layer_types": ["sliding_attention", "full_attention"]},
        mm_tokens_per_image=4,
        tie_word_embeddings=False,
        **{f"{name}_index": tokenizer.convert_tokens_to_ids(token) for name, token in images.items()},
    )
    turn = "'<start_of_turn>' ~ ('user' if message.role == 'user' else 'model') ~ '\\n'"
    chat = template("<bos>", turn, "<start_of_image>", "<end_of_turn>\n", "<start_of_turn>model\n")
    pixels = hf.Gemma3ImageProcessorPil(size={"height": 32, "width": 32})
    return config, hf.Gemma3Processor(pixels, tokenizer, chat_template=chat, image_seq_length=4)


def chatml(image):
    turn = "'<|im_start|>' ~ message.role ~ '\\n'"
    return template("<|im_start|>system\nHelp.<|im_end|>", turn, image, "<|im_end|>\n", "<|im_start|>assistant\n")


def qwen(config_class, processor_class, video_class, vision):
    """A photo's number of tokens follows its shape."""
    marks = {"image": "<|image_pad|>", "video": "<|video_pad|>"}
    marks |= {"vision_start": "<|vision_start|>", "vision_end": "<|vision_end|>"}
    tokenizer = qwen_tokenizer(list(marks.values()))
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    config = config_class(
        vision_config={"depth": 2, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "patch_size": 8}
        | {"out_hidden_size": 32, **LIVELY, **vision},
        text_config=TEXT | {"vocab_size": len(tokenizer), "head_dim": 16, "rope_parameters": rope, "eos_token_id": 2},
        **{f"{name}_token_id": tokenizer.convert_tokens_to_ids(token) for name, token in marks.items()},
    )
    pixels = hf.Qwen2VLImageProcessor(patch_size=8, size={"shortest_edge": 256, "longest_edge": 4096})
    chat = chatml("<|vision_start|><|image_pad|><|vision_end|>")
    return config, processor_class(pixels, tokenizer, video_class(), chat_template=chat)


def qwen2_5_vl():
    vision = {"window_size": 32, "fullatt_block_indexes": [1]}
    return qwen(hf.Qwen2_5_VLConfig, hf.Qwen2_5_VLProcessor, hf.Qwen2VLVideoProcessor, vision)


def qwen3_vl():
    vision = {"num_position_embeddings": 16, "deepstack_visual_indexes": [0, 1]}
    return qwen(hf.Qwen3VLConfig, hf.Qwen3VLProcessor, hf.Qwen3VLVideoProcessor, vision)


def internvl():
    marks = {"start_image_token": "<img>", "end_image_token": "</img>", "context_image_token": "<IMG_CONTEXT>"}
    tokenizer = qwen_tokenizer([], video_token="<video>", **marks)
    config = hf.InternVLConfig(
        vision_config=SIZES | {"image_size": [32, 32], "patch_size": [8, 8]},
        text_config=TEXT | {"model_type": "qwen2", "vocab_size": len(tokenizer), "eos_token_id": 2},
        image_token_id=tokenizer.context_image_token_id,
        image_seq_length=4,
        tie_word_embeddings=False,
    )
    pixels = hf.GotOcr2ImageProcessor(size={"height": 32, "width": 32}, max_patches=4)
    return config, hf.InternVLProcessor(pixels, tokenizer, hf.InternVLVideoProcessor(), 4, chatml("<IMG_CONTEXT>\n"))


FAMILIES = {family.__name__: family for family in (llava, gemma3, qwen2_5_vl, qwen3_vl, internvl)}


def save_chat_model(family, folder):
    torch.manual_seed(0)
    config, processor = FAMILIES[family]()
    model = hf.AutoModelForImageTextToText.from_config(config)
    for name, weight in model.named_parameters():
        if "projector" in name and weight.ndim == 2:  # Gemma's starts at zero, which would hide the photo
            torch.nn.init.normal_(weight, std=0.2)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)
