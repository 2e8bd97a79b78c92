import { Annotation, END, Send, START, StateGraph } from "@langchain/langgraph";
import type { GraphFactory, ToInput, ToOutput } from "synedrix-agent-runtime";
import { z } from "zod";

// The model decides how many workers there are. `Send` starts one for each heading, and a reducer gathers their work.
const Outline = z.object({ headings: z.array(z.string()).min(1).max(6) });
const State = Annotation.Root({
  topic: Annotation<string>(),
  headings: Annotation<string[]>(),
  // Null clears what an earlier turn of the thread wrote.
  sections: Annotation<string[], string | null>({
    reducer: (written, section) => (section === null ? [] : [...written, section]),
    default: () => [],
  }),
});

export const toInput: ToInput = (input) => ({ topic: input, sections: null });
export const toOutput: ToOutput<typeof State.State> = ({ sections }) => sections.join("\n\n");

export default (({ model }) =>
  new StateGraph(State)
    .addNode("plan", ({ topic }) =>
      model
        .withStructuredOutput(Outline)
        .invoke(`Outline a report as JSON, {"headings": [1 to 6 texts]}, on: ${topic}`),
    )
    .addNode("write", async ({ topic, heading }: { topic: string; heading: string }) => {
      const reply = await model.invoke(`Write one paragraph of a report on ${topic}, under the heading: ${heading}`);
      return { sections: `## ${heading}\n${reply.text}` };
    })
    .addEdge(START, "plan")
    .addConditionalEdges(
      "plan",
      ({ topic, headings }) => headings.map((heading) => new Send("write", { topic, heading })),
      ["write"],
    )
    .addEdge("write", END)) satisfies GraphFactory;
