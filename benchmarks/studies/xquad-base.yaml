# A base model's cache, read by its fine-tune. docs/figures.md gives the command.
model: HuggingFaceTB/SmolLM2-360M-Instruct
sender: {model: HuggingFaceTB/SmolLM2-360M}
link: datacentre
task: {file: xquad.en.json, documents: 6}
calibration: squad.calibration.json
fidelity: true
answer_tokens: 16
methods: [text, identity, distilled_map: {fit_tokens: 8192, fit_steps: 16}]
