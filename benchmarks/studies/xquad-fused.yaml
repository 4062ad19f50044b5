# A smaller model's cache fused into the receiver's own. docs/figures.md gives the command.
model: HuggingFaceTB/SmolLM2-360M-Instruct
sender: {model: HuggingFaceTB/SmolLM2-135M-Instruct}
link: datacentre
task: {file: xquad.en.json, documents: 6}
calibration: squad.calibration.json
answer_tokens: 16
methods: [text, sender_alone, c2c]
