"""`EvqaModel`: an answer, a textual rationale and a visual rationale from a photo and a question."""

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import nn
from transformers import AutoModelForImageTextToText, PreTrainedModel, initialization

from .answers_evqa import Candidates, ClassifierAnswerHead, classify_answers, explain_answers, write_answers
from .configuration_evqa import EvqaConfig
from .context_evqa import Context
from .decoder_evqa import Decoder, TorchDecoder
from .fusion_evqa import FusionConfig, FusionModel, masked_mean
from .generation_evqa import beam_search, pad_rows
from .grounder_evqa import Grounder, GroundingOutput
from .looking_evqa import Looker
from .losses_evqa import LOSS_TERMS, AlignmentHead, soft_answer_loss, token_loss
from .memory_evqa import FeatureMemory
from .merging_evqa import merging_patches
from .outputs_evqa import EvqaGeneration, EvqaOutput
from .pipeline_evqa import EvqaPipeline  # noqa: F401  (so that every saved checkpoint carries the pipeline's code)
from .prefixes_evqa import STACKED, Prefix, Tensors, encode_prefix, has_photo, tower_features
from .saving_evqa import SavedModel
from .search_evqa import given_settings, rationale_search

__all__ = ["EvqaModel"]

Tensor = torch.Tensor


class EvqaModel(SavedModel):
    """A vision-language model, kept whole, and a grounder. It takes `EvqaProcessor`'s batches.

    `vlm` and `grounder` are loaded modules to use in place of newly built ones.
    """

    config_class = EvqaConfig
    base_model_prefix = "evqa"
    input_modalities = ("image", "text")
    accepts_loss_kwargs = False
    supports_gradient_checkpointing = True
    _supports_sdpa = _supports_flash_attn = _supports_flex_attn = True  # the backbone has the last word
    _keep_in_fp32_modules_strict = ["alignment_head", "answer_head"]

    def __init__(
        self, config: EvqaConfig, vlm: PreTrainedModel | None = None, grounder: Grounder | None = None
    ) -> None:
        super().__init__(config)
        has_fusion = config.vlm_config.model_type == FusionConfig.model_type
        build_vlm = FusionModel._from_config if has_fusion else AutoModelForImageTextToText.from_config
        self.vlm: PreTrainedModel = vlm or build_vlm(config.vlm_config)
        if grounder is None and config.grounder_config is not None:
            config.grounder_config._attn_implementation = None  # the choice is for the backbone; a detector has few
            grounder = Grounder._from_config(config.grounder_config)
        self.grounder = grounder
        cross_width = config.vlm_config.fusion_width if has_fusion else config.get_text_config().hidden_size
        self.answer_head = ClassifierAnswerHead(config, cross_width) if config.answer_head == "classifier" else None
        self.alignment_head = AlignmentHead(config, cross_width)
        self.shares_prefixes = True  # whether rows about one photo may read its tokens once
        self.runtime: Any = None  # compiled stand-ins for the towers and the decoder, if any
        self.post_init()

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, AlignmentHead):
            projection = nn.init.orthogonal_(torch.empty(module.cross_projection.shape, dtype=torch.float32))
            initialization.copy_(module.cross_projection, projection)

    @property
    def detector(self) -> nn.Module | None:
        return self.grounder and self.grounder.detector

    def image_towers(self) -> list[nn.Module]:
        """The parts of the backbone that training leaves frozen: all that lies beside its decoder."""
        trained = (self.vlm.get_decoder(), self.vlm.get_output_embeddings(), getattr(self.vlm, "cross_modal", None))
        return [part for part in self.vlm.base_model.children() if part not in trained]

    def train(self, mode: bool = True) -> "EvqaModel":
        super().train(mode)
        for tower in self.image_towers():
            tower.eval()
        return self

    def get_input_embeddings(self) -> nn.Module:
        return self.vlm.get_input_embeddings()

    def _compiled(self, name: str) -> Any:
        return self.runtime and self.runtime.part(name, self)

    # What depends on the photo alone

    @torch.no_grad()
    def encode_image(self, prefix: Prefix, pixel_values: Tensor) -> Tensors:
        """One photo's prefix with the frozen tower's features, which then stands for its pixels in `prefixes`."""
        prefix, pixel_values = self._placed(prefix), pixel_values.to(self.device, self.vlm.dtype)
        if tower := self._compiled("image"):
            return encode_prefix(self.vlm, prefix, partial(tower, pixel_values))
        with merging_patches(self.vlm.get_encoder("image")) if self.config.merge_patches else nullcontext():
            return encode_prefix(self.vlm, prefix, partial(tower_features, self.vlm, pixel_values))

    def encode_regions(self, detector_pixel_values: Tensor) -> Tensor:
        """The frozen detector's reading of the photos, which `forward` and `ground` take as `detector_features`."""
        return (self._compiled("regions") or self._grounder().encode)(detector_pixel_values)

    # Training

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        photo_index: Tensor,
        prefixes: Sequence[Prefix] = (),
        pixel_values: Sequence[Tensor] = (),
        question_ids: Tensor | None = None,
        question_mask: Tensor | None = None,
        labels: Tensor | None = None,
        prompt_mask: Tensor | None = None,
        rationale_mask: Tensor | None = None,
        clue_mask: Tensor | None = None,
        answer_scores: Tensor | None = None,
        phrases: Mapping[str, Tensor] | None = None,
        detector_pixel_values: Tensor | None = None,
        detector_features: Tensor | None = None,
        cue_ids: Tensor | None = None,
        output_logits: bool | None = None,
    ) -> EvqaOutput:
        """
        Args:
            input_ids, attention_mask: (batch, tokens): each row's text after its prefix, padded on the left.
            photo_index: (batch,): each row's place in `prefixes`, or -1 where it has no photo.
            prefixes, pixel_values: One for each distinct photo. Prefixes from `encode_image` need no pixel values.
            question_ids, question_mask: For the `paper` preset's question encoder.
            labels, prompt_mask, rationale_mask: (batch, tokens): the tokens to learn, or -100, and each one's role.
            clue_mask, answer_scores: The classifier's view of the rationale, and its soft targets.
            phrases: The phrases to box, with their targets. They need `detector_pixel_values` or `detector_features`.
            cue_ids: For `generate`. It is accepted so that one batch serves both.
            output_logits: Return every token's logits, which takes much memory. By default, only outside training.
        """
        if labels is None and phrases is None:
            prompt, _ = self._start(photo_index, prefixes, pixel_values, question_ids, question_mask)
            return EvqaOutput(logits=prompt.read(input_ids, attention_mask).logits)

        terms = dict.fromkeys(LOSS_TERMS, torch.zeros(0, device=self.device))  # a value for each record
        logits, answer_logits, grounding = None, None, GroundingOutput()
        if labels is not None and prompt_mask is not None and rationale_mask is not None:
            start, cross = self._start(photo_index, prefixes, pixel_values, question_ids, question_mask)
            output_logits = not self.training if output_logits is None else output_logits
            predicts = nn.functional.pad(labels[:, 1:] >= 0, (0, 1))  # the tokens that come before a label
            text = start.read(input_ids, attention_mask, scored=attention_mask if output_logits else predicts)
            predicted = text.logits[predicts[attention_mask]] if output_logits else text.logits
            terms |= _token_losses(predicted, labels, rationale_mask)
            if output_logits:
                logits = text.logits.new_zeros(*labels.shape, predicted.shape[1]).index_put(
                    (attention_mask,), text.logits
                )

            cross = masked_mean(text.states, prompt_mask) if cross is None else cross
            aligned = (photo_index >= 0) & rationale_mask.any(1)
            terms["ta"] = self.alignment_head(masked_mean(text.states, rationale_mask), cross)[aligned]
            if self.answer_head is not None and answer_scores is not None:
                answer_logits = self.answer_head(cross, self.get_input_embeddings()(input_ids), clue_mask)
                answered = (photo_index >= 0) & (answer_scores[:, 0] >= 0)
                terms["ans"] = soft_answer_loss(answer_logits[answered], answer_scores[answered])
        elif labels is not None:
            raise ValueError("labels need the prompt_mask and rationale_mask that the processor gives with them")
        if phrases is not None:
            grounding = self.ground(phrases, detector_features, detector_pixel_values)
            terms["vr"] = self._grounder().loss(grounding, self._placed(phrases))

        means = {name: values.sum() / max(len(values), 1) for name, values in terms.items()}
        return EvqaOutput(
            loss=self.total_loss(means),
            logits=logits,
            loss_dict=means,
            loss_counts={name: len(values) for name, values in terms.items()},
            answer_logits=answer_logits,
            box_scores=grounding.scores,
            pred_boxes=grounding.boxes,
        )

    def total_loss(self, terms: Mapping[str, Any]) -> Any:
        return terms["ans"] + terms["tr"] + terms["vr"] + self.config.alignment_weight * terms["ta"]

    # Answering

    @torch.no_grad()
    def generate(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        photo_index: Tensor,
        cue_ids: Tensor,
        prefixes: Sequence[Prefix],
        pixel_values: Sequence[Tensor] = (),
        question_ids: Tensor | None = None,
        question_mask: Tensor | None = None,
        candidates: Candidates | None = None,
        explain: bool = True,
        must_answer: Sequence[int] = (),
        **generate_kwargs: Any,
    ) -> EvqaGeneration:
        """The answers and their rationales, from a processor batch that has no targets.

        Args:
            candidates: From `EvqaProcessor.encode_candidates`. A row that has some is answered with the likeliest.
            explain: False writes no rationale, unless the answer needs one.
            must_answer: The rows that may not open their answer with `config.refusal_token_id`.
            generate_kwargs: Transformers' generation settings, for the rationale. They override `generation_config`.
        """
        if self.training:
            raise ValueError("call model.eval() before generate()")
        settings = given_settings({"generation_config": self.generation_config}) | given_settings(generate_kwargs)
        search = rationale_search(self.vlm, self.config, settings)
        candidates = candidates or [[] for _ in input_ids]
        start, cross = self._start(photo_index, prefixes, pixel_values, question_ids, question_mask)
        self._check_room(start.tokens["input_ids"].shape[1] + input_ids.shape[1] + search.limit)
        prompt = start.read(input_ids, attention_mask)
        if self.answer_head is None:
            answers = write_answers(prompt, candidates, self.config, must_answer)
            rationales = explain_answers(prompt, answers, cue_ids, search) if explain else [[] for _ in answers]
        else:
            rationales = beam_search(prompt, search)
            ids, mask = pad_rows([beams[0].ids for beams in rationales], self.device)
            answers = classify_answers(self.answer_head(cross, self.get_input_embeddings()(ids), mask), candidates)
        return EvqaGeneration(
            answer_ids=[answer.ids for answer in answers],
            scores=[answer.score(self.config.calibration) for answer in answers],
            probabilities=[math.exp(answer.log_prob) for answer in answers],
            choices=[answer.choice for answer in answers],
            candidate_log_probs=[answer.candidate_log_probs for answer in answers],
            rationales=rationales,
        )

    def ground(
        self,
        phrases: Mapping[str, Tensor],
        detector_features: Tensor | None = None,
        detector_pixel_values: Tensor | None = None,
    ) -> GroundingOutput:
        """Score boxes for the phrases from `EvqaProcessor.encode_phrases`."""
        grounder, phrases = self._grounder(), self._placed(phrases)
        if detector_features is None:
            if detector_pixel_values is None:
                raise ValueError("phrases need detector_pixel_values or detector_features")
            detector_features = self.encode_regions(detector_pixel_values)
        states = self._phrase_states(phrases) if grounder.config.decoder_width else None
        return grounder(detector_features.to(self.device), phrases, states)

    def looker(self, processor: Any) -> Looker:
        """The grounder's reading of sentences about loaded photos, with a memory of its own for recent ones."""
        return Looker(self, processor, FeatureMemory(self, processor).regions)

    # Reading

    def _decoder(self) -> Decoder:
        return self._compiled("decoder") or TorchDecoder(self.vlm)

    def _start(
        self,
        photo_index: Tensor,
        prefixes: Sequence[Prefix],
        pixel_values: Sequence[Tensor],
        question_ids: Tensor | None,
        question_mask: Tensor | None,
    ) -> tuple[Context, Tensor | None]:
        """Each row at the end of its prefix, and f_cross if the backbone has a fusion of its own."""
        encoded = list(map(self.encode_image, prefixes, pixel_values))
        for prefix in map(self._placed, prefixes[len(encoded) :]):
            encoded.append(prefix if "position_ids" in prefix else encode_prefix(self.vlm, prefix))
        if not all(has_photo(encoded[photo]) for photo in photo_index.tolist() if photo >= 0):
            raise ValueError("the batch has photos, but neither their pixel_values nor prefixes from encode_image")
        rows, cross = photo_index % len(encoded), None
        if question_ids is not None:
            encoded, cross = self._fuse([encoded[row] for row in rows], question_ids, question_mask)
            rows = torch.arange(len(rows), device=rows.device)
        decoder = self._decoder()
        context = Context.unread(decoder, encoded)
        if self.shares_prefixes and decoder.prefers_prefixes_apart(len(encoded), len(rows)):
            context = context.read_prefixes()
        return context.select(rows), cross

    def _fuse(self, prefixes: list[Tensors], question_ids: Tensor, mask: Tensor | None) -> tuple[list[Tensors], Tensor]:
        """The `paper` preset's prefixes depend on the question too, so each row gets its own."""
        # Rows without a photo borrow one. They have no slots, and no loss reads their f_cross.
        blank = torch.zeros(1, 1, self.config.vlm_config.vision_config.hidden_size, device=self.device)
        borrowed = next((prefix[STACKED] for prefix in prefixes if has_photo(prefix)), blank)
        slots, cross = self.vlm.fuse(torch.cat([own.get(STACKED, borrowed) for own in prefixes]), question_ids, mask)
        fused = [own | {STACKED: slots[row, None]} if has_photo(own) else own for row, own in enumerate(prefixes)]
        return fused, cross

    def _phrase_states(self, phrases: Mapping[str, Tensor]) -> Tensor:
        """(phrases, hidden). The decoder reads the sentence alone, so any system's sentence can be grounded."""
        sentences = zip(phrases["sentence_ids"], phrases["sentence_mask"], strict=True)
        prefixes = [encode_prefix(self.vlm, {"input_ids": ids[None, mask]}) for ids, mask in sentences]
        states = Context.unread(self._decoder(), prefixes).read_prefixes().states
        return masked_mean(states[phrases["phrase_sentences"]], phrases["phrase_tokens"])

    def _grounder(self) -> Grounder:
        if self.grounder is None:
            raise ValueError("this model is Ours-C: it has no grounding head")
        return self.grounder

    def _placed(self, tensors: Mapping[str, Tensor]) -> Tensors:
        return {name: tensor.to(self.device) for name, tensor in tensors.items()}

    def _check_room(self, tokens: int) -> None:
        limit = getattr(self.config.get_text_config(), "max_position_embeddings", math.inf)
        if tokens > limit:
            raise ValueError(f"the photo, question and reply take up to {tokens:,} tokens; the decoder reads {limit:,}")


def _token_losses(logits: Tensor, labels: Tensor, rationale_mask: Tensor) -> dict[str, Tensor]:
    """L_ans and L_tr, from the logits (labelled tokens, vocabulary)."""
    rows, places = (labels >= 0).nonzero(as_tuple=True)
    tokens, explains = labels[rows, places], rationale_mask[rows, places]
    return {
        "ans": token_loss(logits[~explains], tokens[~explains], rows[~explains]),
        "tr": token_loss(logits[explains], tokens[explains], rows[explains]),
    }
