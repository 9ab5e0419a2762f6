import { BitArray } from "@chainsafe/ssz";
import { INTERVAL_MS } from "../../../shared/chain-parameters.js";
import { firstIntervalOf, intervalAt, slotOf } from "../../../shared/clock.js";
import { SignedAggregatedAttestation } from "../../../shared/ssz/containers.js";
import type { Database } from "../../database/database.js";
import { type OpenEngine, openEngine } from "../../database/open-database.js";
import type { OpenOptions } from "../../database/options.js";
import type { SignatureGroup } from "../../engine/fork-choice/vote-pools.js";
import type { VectorChain } from "./chain-from-vector.js";

const AGGREGATION_INTERVAL = 2;

/** A database that acts as the aggregator that produced the vectors, on the vector's clock. */
export class VectorDatabase {
  /** Once true, only a real prover could reproduce the vector's pending votes. */
  aggregatedOverPendingVotes = false;
  #engine: OpenEngine;
  readonly #options: OpenOptions;
  readonly #time: { interval: number };
  /** Signatures kept across a restart, which empties the database's pool. */
  #carriedOver: SignatureGroup[] = [];

  private constructor(engine: OpenEngine, options: OpenOptions, time: { interval: number }) {
    this.#engine = engine;
    this.#options = options;
    this.#time = time;
  }

  /** In memory, unless there is a `datadir`. */
  static async open(
    {
      genesis,
      checkpoint,
      anchorSlot,
    }: Pick<VectorChain, "genesis" | "anchorSlot"> & Partial<VectorChain>,
    datadir?: string,
  ): Promise<VectorDatabase> {
    const time = { interval: firstIntervalOf(anchorSlot) };
    const options: OpenOptions = {
      ...(datadir ? { datadir } : { inMemory: true }),
      genesis,
      checkpoint,
      verifier: "none",
      workers: 0,
      clock: () => genesis.genesisTime * 1000 + time.interval * INTERVAL_MS,
    };
    return new VectorDatabase(await openEngine(options), options, time);
  }

  get db(): Database {
    return this.#engine.db;
  }

  intervalAt(unixSeconds: number): number {
    return intervalAt(this.db, unixSeconds * 1000);
  }

  async advance(target: number, hasProposal: boolean): Promise<void> {
    // Nothing arrives during a tick, so only its first interval 2 has anything to aggregate.
    const slot = slotOf(this.#time.interval - AGGREGATION_INTERVAL) + 1;
    const aggregation = firstIntervalOf(slot) + AGGREGATION_INTERVAL;
    if (aggregation <= target) {
      await this.#tick(aggregation, false);
      await this.#aggregate();
    }
    if (target > this.#time.interval) await this.#tick(target, hasProposal);
  }

  async reopen(): Promise<void> {
    this.#carriedOver.push(...this.db.drainSignatures());
    await this.db.close();
    this.#engine = await openEngine(this.#options);
  }

  async #tick(interval: number, hasProposal: boolean): Promise<void> {
    this.#time.interval = interval;
    await this.db.tick({ hasProposal });
  }

  async #aggregate(): Promise<void> {
    const { db, engine } = this.#engine;
    for (const { data, signatures } of [...this.#carriedOver.splice(0), ...db.drainSignatures()]) {
      const participants = BitArray.fromBitLen(db.validatorCount);
      for (const { validator } of signatures) participants.set(validator, true);
      const proof = { participants, proof: new Uint8Array() };
      await db.submitAggregate(SignedAggregatedAttestation.serialize({ data, proof }));
    }
    this.aggregatedOverPendingVotes ||= engine.forkChoice.pending.support.length > 0;
  }
}
