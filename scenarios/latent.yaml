# LatentMAS's latent steps: against no steps, and against the thoughts about another document.
model: HuggingFaceTB/SmolLM2-360M-Instruct
link: lan
task: {generate: needles, tokens: 300, documents: 2, keys: 2}
answer_tokens: 32
fidelity: true
methods:
  - none
  - text
  - latent: {steps: [0, 20]}
  - latent: {send: latent}
  - [wrong_document, latent: {send: [all, latent]}]
