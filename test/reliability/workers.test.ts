import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { generateChain } from "../../src/main/testing/generate/generate-chain.js";
import { engineOf } from "../support/engine.js";
import { scratchFolder } from "../support/files.js";
import { check } from "./support/cases.js";
import { withDatabase } from "./support/database.js";

const SLOTS = 30;
const chain = generateChain({ slots: SLOTS, validators: 4, proofBytes: 100 });

/** A hang can only be told by a time limit, which a slow machine may also hit at another block. */
const FAULTS = {
  exits: { code: "process.exit(1)", taskTimeoutMs: 60_000 },
  "throws outside its task": {
    code: 'return new Promise(() => setImmediate(() => { throw new Error("stray"); }))',
    taskTimeoutMs: 60_000,
  },
  spins: { code: "for (;;);", taskTimeoutMs: 1500 },
  "never answers": { code: "return new Promise(() => {})", taskTimeoutMs: 1500 },
};

for (const [fault, { code, taskTimeoutMs }] of Object.entries(FAULTS)) {
  check(
    `a worker that ${fault} fails its import, and the next one succeeds`,
    { quick: 1, soak: 3, tags: fault === "exits" ? undefined : "long" },
    async (random) => {
      const [verifier, armed] = ["verifier.mjs", "armed"].map((name) =>
        join(scratchFolder(), name),
      );
      const slot = random.integer(1, SLOTS);
      writeFileSync(armed!, "");
      writeFileSync(
        verifier!,
        `import { existsSync } from "node:fs";
      export function verify({ claims }) {
        if (claims.at(-1).slot === ${slot}n && existsSync(${JSON.stringify(armed)})) { ${code} }
        return true;
      }`,
      );
      const tuning = { slabBlocks: 4, taskTimeoutMs };
      const options = {
        genesis: chain.genesis,
        datadir: scratchFolder(),
        workers: random.integer(1, 2),
      };
      await withDatabase({ ...options, verifier, tuning }, async (db) => {
        const { failure, head } = await db.importResponse(chain.response());
        expect(failure?.code).toBe("WORKER_FAILED");
        expect(head.slot).toBeLessThan(slot);
        expect(engineOf(db).slabs.inUse).toBe(0);
        rmSync(armed!);
        await expect
          .poll(async () => (await db.importResponse(chain.response())).head.slot, {
            timeout: 120_000,
          })
          .toBe(SLOTS);
      });
    },
  );
}
