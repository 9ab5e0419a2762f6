// Takes a devnet's validators offline and brings them back, by commands on standard input.
import { createInterface } from "node:readline";

export const HOW_TO_SWITCH =
  'Type "off 1 4 5" and Enter to stall finality, and "on" to bring all back, or "on 4" for one.';

/** Each node's set holds those of its validators that are online. */
export function switchValidators(
  nodes: readonly { validators: Set<number> }[],
  signal: AbortSignal,
): void {
  const owners = new Map(
    nodes.flatMap(({ validators }) => [...validators].map((index) => [index, validators] as const)),
  );
  const all = [...owners.keys()].sort((a, b) => a - b);
  createInterface({ input: process.stdin, signal }).on("line", (line) => {
    const [verb = "", ...words] = line.toLowerCase().match(/[^\s,]+/g) ?? [];
    const chosen = words.length > 0 ? words.map(Number) : all;
    if (!["on", "off"].includes(verb) || !chosen.every((index) => owners.has(index))) {
      console.log(`The validators are ${all.join(", ")}. ${HOW_TO_SWITCH}`);
      return;
    }
    for (const index of chosen) owners.get(index)?.[verb === "on" ? "add" : "delete"](index);
    const offline = all.filter((index) => !owners.get(index)?.has(index));
    console.log(`Offline: ${offline.join(", ") || "none"}.`);
  });
  // An open pipe would keep the process alive.
  signal.addEventListener("abort", () => process.stdin.destroy());
}
