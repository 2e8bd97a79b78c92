import type { ModelReply, ModelServer } from "./model-server.ts";

/** Keeps every model call waiting until `answer` is called. */
export function holdModel(model: ModelServer) {
  let answer: (reply: ModelReply) => void = () => {};
  const reply = new Promise<ModelReply>((resolve) => {
    answer = resolve;
  });
  model.script(() => reply);
  return { asked: model.nextRequest(), answer };
}
