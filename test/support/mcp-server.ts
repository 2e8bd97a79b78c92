import { randomUUID } from "node:crypto";
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from "node:http";
import { NodeStreamableHTTPServerTransport, toNodeHandler } from "@modelcontextprotocol/node";
import { type CallToolResult, createMcpHandler, ProtocolError, Server, type Tool } from "@modelcontextprotocol/server";
import { type LoopbackOptions, listenOnLoopback, parseOrUndefined, respond, whenClosed } from "./loopback.ts";

export interface ServedTool extends Partial<Tool> {
  name: string;
  run?(args: Record<string, unknown>): CallToolResult | Promise<CallToolResult>;
}

interface McpCall {
  arguments: unknown;
  headers: IncomingHttpHeaders;
  response: ServerResponse;
  closed: Promise<void>;
}

export const textResult = (text: string): CallToolResult => ({ content: [{ type: "text", text }] });

/** Lists one tool to a page, and the cursor of its second page is the empty string. A tool echoes unless it has `run`. */
export function buildMcpServer(tools: ServedTool[]): Server {
  const server = new Server({ name: "test", version: "1" }, { capabilities: { tools: { listChanged: true } } });
  server.setRequestHandler("tools/list", ({ params }) => {
    const page = params?.cursor === undefined ? 0 : params.cursor.length + 1;
    const listed = tools
      .slice(page, page + 1)
      .map(({ run: _, ...tool }) => ({ inputSchema: { type: "object" as const }, ...tool }));
    return { tools: listed, ...(page + 1 < tools.length && { nextCursor: "x".repeat(page) }) };
  });
  server.setRequestHandler("tools/call", ({ params: { name, arguments: args = {} } }) => {
    const tool = tools.find((candidate) => candidate.name === name);
    if (!tool) throw new ProtocolError(-32602, `Unknown tool: ${name}`);
    return tool.run?.(args) ?? textResult(JSON.stringify(args));
  });
  return server;
}

/** The official SDK's server over Streamable HTTP: `modern` is 2026-07-28 only, `sessions` the earlier handshake only. */
export async function startMcpServer(era: "modern" | "sessions", tools: ServedTool[], options: LoopbackOptions = {}) {
  const modern = createMcpHandler(() => buildMcpServer(tools), { legacy: "reject" });
  const serveModern = toNodeHandler(modern);
  const sessions = new Map<unknown, { transport: NodeStreamableHTTPServerTransport; server: Server }>();
  const calls: McpCall[] = [];
  const methods: string[] = [];
  const state: { intercept?(method: string, response: ServerResponse, id: unknown): boolean } = {};

  async function serveSession(request: IncomingMessage, response: ServerResponse, body: unknown) {
    const id = request.headers["mcp-session-id"];
    if (sessions.has(id)) return sessions.get(id)?.transport.handleRequest(request, response, body);
    const lost = { jsonrpc: "2.0", id: null, error: { code: -32001, message: "Session not found" } };
    if (id) return respond(response, { status: 404, body: lost });
    const server = buildMcpServer(tools);
    const transport: NodeStreamableHTTPServerTransport = new NodeStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (made) => void sessions.set(made, { transport, server }),
    });
    await server.connect(transport);
    return transport.handleRequest(request, response, body);
  }

  const listener = await listenOnLoopback((request, response, raw) => {
    const body = parseOrUndefined(raw);
    const method = body?.method ?? request.method;
    methods.push(method);
    if (method === "tools/call") {
      calls.push({
        arguments: body.params.arguments,
        headers: request.headers,
        response,
        closed: whenClosed(response),
      });
    }
    if (state.intercept?.(method, response, body?.id)) return;
    return era === "modern" ? serveModern(request, response, body) : serveSession(request, response, body);
  }, options);

  return Object.assign(listener, {
    url: `${listener.url}/mcp`,
    calls,
    /** The JSON-RPC method of each request, or else its HTTP method. */
    methods,
    /** `intercept` returns true where it has answered in the server's place. */
    state,
    forgetSessions: () => sessions.clear(),
    async announceChange() {
      modern.notify.toolsChanged();
      await Promise.all([...sessions.values()].map(({ server }) => server.sendToolListChanged()));
    },
  });
}
