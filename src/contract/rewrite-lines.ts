/**
 * Rewrites UTF-8 text that arrives in pieces, a whole line at a time. A JSON token never spans lines, so this serves
 * plain JSON, JSON lines and server-sent events alike. The caller bounds how much arrives.
 */
export function lineRewriter(rewrite: (line: string) => string) {
  const decoder = new TextDecoder();
  let held = "";
  return {
    push(chunk: Uint8Array): string {
      const text = decoder.decode(chunk, { stream: true });
      const end = Math.max(text.lastIndexOf("\n"), text.lastIndexOf("\r")) + 1;
      const lines = end === 0 ? "" : held + text.slice(0, end);
      held = end === 0 ? held + text : text.slice(end);
      return lines.replace(/[^\r\n]+/g, rewrite);
    },
    end: () => rewrite(held + decoder.decode()),
    heldLength: () => held.length,
  };
}

/** The response with each line of its body rewritten. */
export function withLinesRewritten(response: Response, rewrite: (line: string) => string): Response {
  if (!response.body) return response;
  const lines = lineRewriter(rewrite);
  const transform = new TransformStream<Uint8Array, Uint8Array>({
    transform: (chunk, controller) => controller.enqueue(Buffer.from(lines.push(chunk))),
    flush: (controller) => controller.enqueue(Buffer.from(lines.end())),
  });
  const rewritten = new Response(response.body.pipeThrough(transform), response);
  rewritten.headers.delete("content-length");
  return rewritten;
}
