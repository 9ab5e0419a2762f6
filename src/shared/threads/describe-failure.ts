import { pathToFileURL } from "node:url";
import { inspect } from "node:util";
import { builtFile } from "../installation.js";

const MAX_MESSAGE_LENGTH = 2000;
const MAX_STACK_LENGTH = 4000;

const HOST_CODE = pathToFileURL(builtFile("/")).href;
/** Frames of the host, of Node and of jco's bindings, whose address is their whole source. */
const NOT_THE_MODULES = [
  HOST_CODE,
  "/comlink/",
  "node:internal/",
  "node:async_hooks",
  "data:text/javascript",
];

function describe(error: unknown): string {
  if (!(error instanceof Error)) return typeof error === "string" ? error : inspect(error);
  // By shape, since a module may bring its own copy of `HostError`.
  if ("domain" in error && "kind" in error && "code" in error) {
    return `${error.message} (${error.domain}, ${error.kind}, code ${error.code})`;
  }
  return error.name === "Error" ? error.message : `${error.name}: ${error.message}`;
}

function stackOf(error: unknown): string {
  const frames = String(error instanceof Error && error.stack).match(/\n {4}at .*/g) ?? [];
  return frames.filter((frame) => !NOT_THE_MODULES.some((code) => frame.includes(code))).join("");
}

/** One line and then the stack. Module code can throw anything, of any size. */
export function describeFailure(error: unknown): string {
  return describe(error).slice(0, MAX_MESSAGE_LENGTH) + stackOf(error).slice(0, MAX_STACK_LENGTH);
}
