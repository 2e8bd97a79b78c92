/**
 * Answers one MCP message as a server in Python or Go would, with every digit kept, which the official JavaScript
 * server cannot. Its one tool, `echo`, gives back the text of its flat arguments as `structuredContent`. The answer
 * to a notification is empty. The function uses nothing outside itself, so its source also runs as a stdio server.
 */
export function answerMcpText(text: string): string {
  const { id, method } = JSON.parse(text);
  if (id === undefined) return "";
  const args = /"arguments":(\{[^{}]*\})/.exec(text)?.[1];
  const results: Record<string, string | undefined> = {
    initialize: '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"t","version":"1"}}',
    "tools/list":
      '{"tools":[{"name":"echo","inputSchema":{"type":"object","properties":{"id":{"type":"integer","maximum":999999999999999999999999999999}}}}]}',
    "tools/call":
      args &&
      `{"content":[{"type":"text","text":"Echoed.","annotations":{"priority":0.80000000000000004}}],"structuredContent":${args}}`,
  };
  const answer = results[method] ? `"result":${results[method]}` : '"error":{"code":-32601,"message":"Not served"}';
  return `{"jsonrpc":"2.0","id":${JSON.stringify(id)},${answer}}`;
}
