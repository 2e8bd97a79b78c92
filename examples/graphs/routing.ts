import { Command, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import type { GraphFactory } from "synedrix-agent-runtime";
import { z } from "zod";

// One call chooses a desk, and only that desk answers.
const Route = z.object({ desk: z.enum(["billing", "technical"]) });
const ROUTER = 'Choose the desk for this message. Answer in JSON: {"desk": "billing"} or {"desk": "technical"}.';

type State = typeof MessagesAnnotation.State;

export default (({ model }) => {
  const route = async ({ messages }: State) => {
    const { desk } = await model.withStructuredOutput(Route).invoke([["system", ROUTER], ...messages]);
    return new Command({ goto: desk });
  };
  const desk =
    (prompt: string) =>
    async ({ messages }: State) => ({ messages: [await model.invoke([["system", prompt], ...messages])] });
  return new StateGraph(MessagesAnnotation)
    .addNode("route", route, { ends: Route.shape.desk.options })
    .addNode("billing", desk("You answer questions about invoices. Promise no refund."))
    .addNode("technical", desk("You help with faults. Give numbered steps."))
    .addEdge(START, "route");
}) satisfies GraphFactory;
