/** n8n opens its port before it has migrated. Until then it runs nothing, and answers every route with a 200 that says so. */
export function saysN8nIsStarting(replyText: string): boolean {
  return /^\s*n8n is starting up\. Please wait/.test(replyText);
}
