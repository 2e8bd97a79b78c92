import type { Body } from "./dialects.ts";

// What the model stand-in refuses in the parts of a message, after OpenAI's guides to image and file inputs.

const DATA_URL = /^data:([\w/+.-]+);base64,([A-Za-z0-9+/]+={0,2})$/;
const IMAGE_STARTS: Record<string, string> = {
  "image/png": "\x89PNG",
  "image/jpeg": "\xff\xd8\xff",
  "image/gif": "GIF8",
  "image/webp": "RIFF",
};

function startsWith(base64: string, start: string | undefined): boolean {
  return start !== undefined && Buffer.from(base64.slice(0, 12), "base64").toString("latin1").startsWith(start);
}

function errorInImage(url: unknown): string | undefined {
  if (typeof url === "string" && /^https?:/.test(url)) return undefined;
  const [, type = "", base64 = ""] = DATA_URL.exec(String(url)) ?? [];
  if (!type.startsWith("image/")) return "Expected a base64-encoded data URL with an image MIME type.";
  return startsWith(base64, IMAGE_STARTS[type]) ? undefined : "You uploaded an unsupported image.";
}

function errorInFile({ filename, file_data }: Body = {}): string | undefined {
  if (!filename) return "Missing required parameter: 'filename'.";
  const [, type, base64 = ""] = DATA_URL.exec(String(file_data)) ?? [];
  if (type !== "application/pdf") return "Expected a base64-encoded data URL with an application/pdf MIME type.";
  return startsWith(base64, "%PDF-") ? undefined : "The file is badly formatted or corrupted.";
}

function errorInPart(part: Body, role: string, isResponses: boolean, model: string): string | undefined {
  const [text, image, file] = isResponses ? ["input_text", "input_image", "input_file"] : ["text", "image_url", "file"];
  if (part.type === text) return undefined;
  if (part.type !== image && part.type !== file) return `Supported values are: ${[text, image, file]}.`;
  if (role !== "user") return "Images and files are only allowed in messages with the role 'user'.";
  if (part.type === image) return errorInImage(isResponses ? part.image_url : part.image_url?.url);
  // Ollama's Chat Completions has no file part.
  return model === "ollama" ? "invalid message format" : errorInFile(isResponses ? part : part.file);
}

export function errorInParts(messages: Body[], isResponses: boolean, model: string): string | undefined {
  return messages
    .flatMap(({ role, content }) =>
      Array.isArray(content) ? content.map((part) => errorInPart(part, role, isResponses, model)) : [],
    )
    .find(Boolean);
}
