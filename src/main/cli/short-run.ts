import { setFlagsFromString } from "node:v8";

/**
 * Has V8 compile less for a command that works hard for a few seconds. By default it compiles each
 * hot loop twice and inlines deeply, which costs such a command more CPU than it saves.
 */
export function tuneForShortRun(verifier: string): void {
  // The flags hold for every thread, and a verifier may depend on what they turn off.
  if (verifier !== "none") return;
  setFlagsFromString("--no-use-osr");
  setFlagsFromString("--max-inlined-bytecode-size-cumulative=200");
}
