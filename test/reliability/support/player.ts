import { expect } from "vitest";
import type { Database } from "../../../src/main/database/database.js";
import type { Random } from "../../../src/main/testing/generate/random.js";
import { INTERVAL_MS } from "../../../src/shared/chain-parameters.js";
import { isRejection } from "../../../src/shared/errors.js";
import { encodeChunk } from "../../../src/shared/wire/chunks.js";
import { chance, randomPieces } from "./cases.js";
import type { Scenario, Step } from "./scenario.js";

/** Feeds a scenario to a database under its own clock, each time in another of the ways there are. */
export class Player {
  interval: number;
  readonly #scenario: Scenario;
  readonly #random: Random;

  constructor(scenario: Scenario, random: Random) {
    this.#scenario = scenario;
    this.#random = random;
    this.interval = scenario.firstInterval;
  }

  get options() {
    const { genesis, checkpoint } = this.#scenario;
    const clock = () => genesis.genesisTime * 1000 + this.interval * INTERVAL_MS;
    return { genesis, checkpoint, clock };
  }

  /** Each step must end as it did in the straightforward implementation. */
  async play(db: Database, steps: readonly Step[] = this.#scenario.steps): Promise<void> {
    for (const step of steps) {
      this.interval = step.interval;
      const refusal = await this.#apply(db, step).catch((error: unknown) => {
        if (isRejection(error)) return error.code;
        throw error;
      });
      expect({ ...db.status(), refusal }).toMatchObject({
        ...step.pointers,
        refusal: step.refusal,
      });
    }
  }

  async #apply(db: Database, step: Step): Promise<string | undefined> {
    const random = this.#random;
    if (step.kind === "tick") await db.tick({ hasProposal: step.hasProposal });
    else if (step.kind === "aggregate") await db.submitAggregate(step.ssz);
    else if (step.kind === "reserve")
      await db.signing.reserve(step.validator, "attestation", step.slot);
    else if (step.kind === "flush") await db.flush();
    else if (chance(random, 0.4)) for (const ssz of step.blocks) await db.importBlock(ssz);
    else {
      const response = Buffer.concat(
        step.blocks.map((ssz) => encodeChunk(0, ssz, chance(random, 0.5))),
      );
      return (await db.importResponse(randomPieces(random, response))).failure?.code;
    }
    return undefined;
  }
}
