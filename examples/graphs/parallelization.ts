import { END, START, StateGraph, StateSchema } from "@langchain/langgraph";
import type { GraphFactory, ToInput, ToOutput } from "synedrix-agent-runtime";
import { z } from "zod";

// Two reviews run side by side, and a third call waits for both.
const State = new StateSchema({ plan: z.string(), risks: z.string(), costs: z.string(), advice: z.string() });

export const toInput: ToInput = (input) => ({ plan: input });
export const toOutput: ToOutput<typeof State.State> = ({ risks, costs, advice }) => ({ risks, costs, advice });

export default (({ model }) => {
  const ask = async (question: string) => (await model.invoke(question)).text;
  return new StateGraph(State)
    .addNode("findRisks", async ({ plan }) => ({ risks: await ask(`Name the main risks of this plan:\n${plan}`) }))
    .addNode("findCosts", async ({ plan }) => ({ costs: await ask(`Name the main costs of this plan:\n${plan}`) }))
    .addNode("advise", async ({ plan, risks, costs }) => ({
      advice: await ask(`Say whether to go ahead.\nPlan: ${plan}\nRisks: ${risks}\nCosts: ${costs}`),
    }))
    .addEdge(START, "findRisks")
    .addEdge(START, "findCosts")
    .addEdge(["findRisks", "findCosts"], "advise")
    .addEdge("advise", END);
}) satisfies GraphFactory;
