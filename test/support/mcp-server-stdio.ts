import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { buildMcpServer, textResult } from "./mcp-server.ts";

serveStdio(() =>
  buildMcpServer([
    { name: "pid", run: () => textResult(String(process.pid)) },
    { name: "variables", run: () => textResult(Object.keys(process.env).join()) },
    { name: "crash", run: () => process.exit(1) },
  ]),
);
