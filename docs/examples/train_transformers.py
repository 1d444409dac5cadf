"""Trains a `transformers` model on the batches of job.toml. If it is stopped, the same command resumes it exactly."""

import argparse
import os

import numpy as np
import torch
import transformers

import flowtrain

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--checkpoint", default="checkpoint.pt")
parser.add_argument("--stop-at", type=int, help="a step after which to save and stop")
arguments = parser.parse_args()

saved = torch.load(arguments.checkpoint) if os.path.exists(arguments.checkpoint) else None
batches = flowtrain.Batches("job.toml", position=saved["position"] if saved else None)

torch.manual_seed(1)
config = transformers.GPT2Config(
    vocab_size=batches.target_vocabulary_size, n_embd=64, n_layer=2, n_head=4, bos_token_id=None, eos_token_id=None
)
model = transformers.GPT2LMHeadModel(config).train()
optimizer = torch.optim.AdamW(model.parameters())
if saved:
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])

for batch in batches:
    torch.manual_seed(batch.step)  # The dropout then needs no state of its own.
    inputs = torch.from_numpy(batch.target.padded(batch.inputs))
    labels = torch.from_numpy(batch.target.padded(np.where(batch.scored, batch.target.ids, -100), fill=-100))
    # The inputs already lag behind the labels, so the loss is taken here and not by the model.
    logits = model(inputs).logits
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="sum") / batch.tokens
    loss.backward()
    optimizer.param_groups[0]["lr"] = batch.rate
    optimizer.step()
    optimizer.zero_grad()

    if batch.step % 20 == 0 or batch.step == arguments.stop_at:
        print(f"step {batch.step}: loss {loss.item():.6f}")
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "position": batch.position}
        torch.save(state, arguments.checkpoint + ".new")
        os.replace(arguments.checkpoint + ".new", arguments.checkpoint)
    if batch.step == arguments.stop_at:
        break
else:
    model.save_pretrained("model")
