import { describe, expect, test } from "vitest";
import { callsInTurn } from "../support/deployment.ts";
import { graphFile } from "../support/graph-files.ts";
import { createAgent, shareGraphs } from "../support/own-graphs.ts";

const { service, start, finish, paths } = shareGraphs({
  createAgent: createAgent(""),
  toolNode: `
    import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
    import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
    export default ({ model, tools }) => new StateGraph(MessagesAnnotation)
      .addNode("agent", async ({ messages }) => ({ messages: [await model.bindTools(tools).invoke(messages)] }))
      .addNode("tools", new ToolNode(tools))
      .addEdge(START, "agent").addConditionalEdges("agent", toolsCondition).addEdge("tools", "agent").compile();`,
  entrypoint: `
    import { addMessages, entrypoint, task } from "@langchain/langgraph";
    export default ({ model, tools }) => {
      const callModel = task("callModel", (messages) => model.bindTools(tools).invoke(messages));
      const callTool = task("callTool", async (call) => {
        try { return await tools.find(({ name }) => name === call.name).invoke(call); }
        catch { return { role: "tool", tool_call_id: call.id, content: "failed" }; }
      });
      return entrypoint("agent", async ({ messages }) => {
        for (;;) {
          const reply = await callModel(messages);
          if (!reply.tool_calls?.length) return reply;
          messages = addMessages(messages, [reply, ...(await Promise.all(reply.tool_calls.map((call) => callTool(call))))]);
        }
      });
    };`,
  middleware: createAgent(`middleware: [
    toolRetryMiddleware({ initialDelayMs: 1 }),
    createMiddleware({
      name: "house",
      beforeModel: () => undefined,
      wrapModelCall: (request, next) => next({ ...request, systemPrompt: "at " + performance.now() }),
      wrapToolCall: async (request, next) => { try { return await next(request); } catch { return next(request); } },
    }),
  ]`),
  humanInTheLoop: createAgent("middleware: [humanInTheLoopMiddleware({ interruptOn: { send: true } })]"),
  responseFormat: createAgent("responseFormat: z.object({ total: z.number() })"),
  structured: graphFile(
    `return row(["n", async () => {
      const log = [await model.withStructuredOutput(z.object({ total: z.number() })).invoke("sum")];
      for await (const chunk of await model.stream("say")) log.push(chunk.text);
      return { log };
    }]);`,
    'import { z } from "zod";',
  ),
});

describe("tool-calling agents, from a folder with no node_modules", () => {
  test.each(["createAgent", "toolNode", "entrypoint", "middleware"])("%s is governed", async (id) => {
    service.model.script(callsInTurn([["send"], ["pay", { n: 1 }], ["pay", { n: 2 }], ["invented"]]));
    const paused = await start(id, { active_tool_set: ["send", "pay"] });
    expect(paused.approvals).toHaveLength(2);
    expect(paused.events[0]).toMatchObject({ type: "agent.tool.unauthorized", data: { tool: "invented" } });
    expect(service.model.requests[0]?.body.tools).toHaveLength(2);
    expect(paths()).toEqual(["send"]);

    await service.api.decide(paused.approvals[1], { decision: "edit", arguments: { n: 7 } });
    const { body } = await service.api.decide(paused.approvals[0], { decision: "reject", comment: "not that" });
    expect(body.output).toContain("not that");
    expect(service.tools.requests.map(({ body }) => body)).toEqual([{}, { n: 7 }]);
    expect(service.model.requests).toHaveLength(2);
  });

  test("LangChain's own human-in-the-loop middleware asks as an `input` approval", async () => {
    service.model.script(callsInTurn([["send", { n: 1 }]]));
    const { approvals } = await start("humanInTheLoop");
    expect(approvals).toMatchObject([{ kind: "input", value: { actionRequests: [{ name: "send" }] } }]);
    const decisions = [{ type: "edit", editedAction: { name: "send", args: { n: 2 } } }];
    const { body } = await service.api.decide(approvals[0], { decision: "resolve", value: { decisions } });
    expect(body.status).toBe("succeeded");
    expect(service.tools.requests).toMatchObject([{ body: { n: 2 } }]);
  });

  test("responseFormat gives the output, after the tools and a second try", async () => {
    service.model.script(({ messages: { length } }) =>
      length === 2 ? { calls: [{ name: "pay" }] } : JSON.stringify({ total: length === 4 ? "many" : 3 }),
    );
    expect(await finish("responseFormat")).toMatchObject({ output: { total: 3 }, usage: { model_calls: 3 } });
  });

  test("withStructuredOutput and stream pass the gate", async () => {
    service.model.script(({ input }) => (input === "sum" ? '```json\n{"total":3}\n```' : "words"));
    expect(await start("structured")).toMatchObject({ output: [{ total: 3 }, "words"], usage: { model_calls: 2 } });
  });
});
