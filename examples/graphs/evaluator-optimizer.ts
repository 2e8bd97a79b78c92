import { entrypoint, task } from "@langchain/langgraph";
import type { GraphFactory, ToInput } from "synedrix-agent-runtime";
import { z } from "zod";

// One call writes and another judges, in an ordinary loop: the Functional API. The agent's limits bound the loop.
const Verdict = z.object({ accepted: z.boolean(), feedback: z.string() });
const JUDGE = 'Is the rewrite plain and faithful? Answer in JSON: {"accepted": true or false, "feedback": "..."}.';

export const toInput: ToInput = (input) => ({ text: input });

export default (({ model }) => {
  const rewrite = task("rewrite", async (text: string, feedback: string) => {
    const reply = await model.invoke(`Rewrite this in plain words. ${feedback}\n${text}`);
    return reply.text;
  });
  const judge = task("judge", (text: string, draft: string) =>
    model.withStructuredOutput(Verdict).invoke(`${JUDGE}\nOriginal: ${text}\nRewrite: ${draft}`),
  );
  return entrypoint("simplify", async ({ text }: { text: string }) => {
    for (let feedback = ""; ; ) {
      const draft = await rewrite(text, feedback);
      const verdict = await judge(text, draft);
      if (verdict.accepted) return draft;
      feedback = verdict.feedback;
    }
  });
}) satisfies GraphFactory;
