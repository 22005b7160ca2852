"""A model that costs nothing, so that only the harness and our own code are timed."""

from inspect_ai.model import ModelOutput, ModelUsage, get_model


def instant_model():
    def reply(*_):
        output = ModelOutput.from_content("instant", "ANSWER: A")
        output.usage = ModelUsage(input_tokens=320, output_tokens=5, total_tokens=325)
        return output

    return get_model("mockllm/instant", custom_outputs=reply)
