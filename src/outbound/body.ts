import { pipeline, type Readable, type Transform } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import { createBrotliDecompress, createGunzip, createInflate } from "node:zlib";

const DECOMPRESSORS = new Map<string, () => Transform>([
  ["gzip", createGunzip],
  ["x-gzip", createGunzip],
  ["deflate", createInflate],
  ["br", createBrotliDecompress],
]);

const ignore = () => {};

/** Inflates only as fast as it is read, so a reader's bound is a bound on memory too. */
export function decompressed(body: Readable, contentEncoding: unknown): Readable {
  const create = typeof contentEncoding === "string" && DECOMPRESSORS.get(contentEncoding.trim().toLowerCase());
  if (!create) return body;
  // The reader finds any error on the stream. `pipeline` stops listening once all is written, before a short body fails.
  return pipeline(body, create().on("error", ignore), ignore);
}

export async function readText(body: Readable, maxBytes: number): Promise<{ text: string; truncated: boolean }> {
  const { bytes, truncated } = await readBytes(body, maxBytes);
  // The decoder holds back a character that the cut has split.
  return { text: truncated ? new StringDecoder("utf8").write(bytes) : bytes.toString(), truncated };
}

/** Stops reading at `maxBytes`, and destroys the body if there was more. */
export function readBytes(body: Readable, maxBytes: number): Promise<{ bytes: Buffer; truncated: boolean }> {
  return new Promise((resolve, reject) => {
    if (body.destroyed) return reject(body.errored ?? new Error("the body is closed"));
    const chunks: Buffer[] = [];
    let size = 0;
    body.on("data", (chunk: Buffer) => {
      if (size > maxBytes) return;
      chunks.push(chunk);
      size += chunk.length;
      if (size <= maxBytes) return;
      resolve({ bytes: Buffer.concat(chunks, maxBytes), truncated: true });
      body.destroy();
    });
    body.on("end", () => resolve({ bytes: Buffer.concat(chunks), truncated: false }));
    body.on("close", () => {
      if (!body.readableEnded) reject(body.errored ?? new Error("the body is closed"));
    });
  });
}
