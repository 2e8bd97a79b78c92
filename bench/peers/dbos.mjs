// DBOS Transact making the same calls as durable steps, with no graph engine and no gate.
import { DBOS } from "@dbos-inc/dbos-sdk";
import Fastify from "fastify";

const { OUTSIDE_URL, DATABASE_URL } = process.env;

const post = (path, body) => fetch(OUTSIDE_URL + path, { method: "POST", body });

const agent = DBOS.registerWorkflow(
  async (input) => {
    const messages = [
      { role: "system", content: "You do the work step by step." },
      { role: "user", content: input },
    ];
    const ask = async () =>
      (await (await post("/v1/chat/completions", JSON.stringify({ messages }))).json()).choices[0].message;
    for (;;) {
      const reply = await DBOS.runStep(ask, { name: "model" });
      const [call] = reply.tool_calls ?? [];
      if (!call) return reply.content;
      const content = await DBOS.runStep(async () => (await post("/act", call.function.arguments)).text(), {
        name: "act",
      });
      messages.push(reply, { role: "tool", tool_call_id: call.id, content });
    }
  },
  { name: "agent" },
);
DBOS.setConfig({
  name: "bench",
  systemDatabaseUrl: DATABASE_URL,
  runAdminServer: false,
  enableOTLP: false,
  logLevel: "error",
});
await DBOS.launch();

const app = Fastify();
app.post("/v1/invocations", async ({ body }) => ({
  status: "succeeded",
  output: await DBOS.withNextWorkflowID(body.invocation_id, () => agent(body.input)),
}));
console.log(JSON.stringify({ url: await app.listen({ host: "127.0.0.1", port: 0 }), msg: "listening" }));
