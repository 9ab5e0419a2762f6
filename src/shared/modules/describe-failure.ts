import { inspect } from "node:util";

const MAX_DESCRIPTION_LENGTH = 2000;

function describe(error: unknown): string {
  if (!(error instanceof Error)) return typeof error === "string" ? error : inspect(error);
  // By shape, since a module may bring its own copy of `HostError`.
  if ("domain" in error && "kind" in error && "code" in error) {
    return `${error.message} (${error.domain}, ${error.kind}, code ${error.code})`;
  }
  return error.name === "Error" ? error.message : `${error.name}: ${error.message}`;
}

/** Module code can throw anything, of any size. */
export function describeFailure(error: unknown): string {
  return describe(error).slice(0, MAX_DESCRIPTION_LENGTH);
}
