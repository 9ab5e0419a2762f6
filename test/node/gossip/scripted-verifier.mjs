import { appendFileSync, existsSync } from "node:fs";
import { setTimeout } from "node:timers/promises";

const folder = new URL(import.meta.url).searchParams.get("folder");

/** The proof's first byte says what to do; `support.ts` names them. Each call leaves a line. */
export async function verify({ kind, proof }) {
  appendFileSync(`${folder}/calls`, `${kind}\n`);
  const isReleased = () => existsSync(`${folder}/released`);
  if (proof[0] === 2 || proof[0] === 4)
    while (!isReleased() && existsSync(folder)) await setTimeout(5);
  if (proof[0] === 3 && !isReleased()) throw new Error("out of order");
  return proof[0] !== 0 && proof[0] !== 4;
}
