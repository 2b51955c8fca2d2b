"""Fine-tune with peft and transformers.Trainer: python finetune_with_trainer.py RECORDS OUT [MODEL]

`evqa train` does the same with a feature cache, validation and a small adapter folder.
"""

import sys
from typing import Any

from peft import get_peft_model
from transformers import Trainer, TrainingArguments

from modeling_evqa import load_model, lora_config
from processing.readers import read_records
from processing.records import Record

data, out, *start = sys.argv[1:]
model, processor = load_model(*start)
model.config.calibration = None  # it was fitted to the weights as they are now
model.model_card = None


def collate(records: list[Record]) -> Any:
    return processor(
        images=[record.image for record in records],
        text=[record.question for record in records],
        answers=[record.votes for record in records],
        rationales=[next(iter(record.rationales), None) for record in records],
        evidence=[record.evidence for record in records],
        return_tensors="pt",
    )


adapted = get_peft_model(model, lora_config(model))
arguments = TrainingArguments(
    out,
    num_train_epochs=3,
    per_device_train_batch_size=16,
    learning_rate=4e-4,
    remove_unused_columns=False,
    save_strategy="no",
    dataloader_pin_memory=False,
)
Trainer(adapted, arguments, data_collator=collate, train_dataset=read_records(data).records).train()
adapted.merge_and_unload().save_pretrained(out)
processor.save_pretrained(out)
