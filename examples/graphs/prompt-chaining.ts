import { END, START, StateGraph, StateSchema } from "@langchain/langgraph";
import type { GraphFactory, ToInput, ToOutput } from "synedrix-agent-runtime";
import { z } from "zod";

// Each call works on the answer of the one before, and a check in code stands between them.
const State = new StateSchema({ notes: z.string(), facts: z.array(z.string()), announcement: z.string().optional() });
const Facts = z.object({ facts: z.array(z.string()) });

export const toInput: ToInput = (input) => ({ notes: input });
export const toOutput: ToOutput<typeof State.State> = ({ announcement }) => announcement ?? "Nothing to announce.";

export default (({ model }) =>
  new StateGraph(State)
    .addNode("extract", ({ notes }) =>
      model.withStructuredOutput(Facts).invoke(`List the facts in these notes as JSON, {"facts": ["..."]}:\n${notes}`),
    )
    .addNode("write", async ({ facts }) => {
      const reply = await model.invoke(`Write a short announcement from only these facts:\n${facts.join("\n")}`);
      return { announcement: reply.text };
    })
    .addEdge(START, "extract")
    .addConditionalEdges("extract", ({ facts }) => (facts.length > 0 ? "write" : END), ["write", END])
    .addEdge("write", END)) satisfies GraphFactory;
