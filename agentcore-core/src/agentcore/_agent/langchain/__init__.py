"""langchain-core's messages, tools and models, as ChatAgent and `agentcore.prebuilt` use them."""
