// A validator node as a user would write it, and a network to join four of them. Public API only.
import {
  type Database,
  decodeResponse,
  encodeBlocksByRootRequest,
  type GossipKind,
  INTERVAL_MS,
  INTERVALS_PER_SLOT,
  identifyBlock,
  openDatabase,
  type Root,
  type SigningRole,
  VerityError,
} from "../../../src/index.js";
import {
  BitArray,
  SignedAggregatedAttestation,
  SignedAttestation,
  SignedBlock,
} from "../../../src/ssz.js";
import { generateChain } from "../../../src/testing.js";

export const NODES = 4;
const VALIDATORS = 8;
const PROOF = Uint8Array.of(1);
export const { genesis } = generateChain({ slots: 1, validators: VALIDATORS });

interface Packet {
  readonly from: Node;
  readonly to: Node;
  readonly kind: GossipKind;
  readonly ssz: Uint8Array;
  readonly dueInterval: number;
}

export class Network {
  interval = 0;
  lossRate = 0;
  maxDelayIntervals = 0;
  connects = (_a: Node, _b: Node) => true;
  readonly nodes: Node[] = [];
  /** Every signature made, and all else that the test wants to have seen or not. */
  readonly signed: string[] = [];
  readonly blamed: string[] = [];
  readonly tally = { lost: 0, fetched: 0, reorgs: 0, refusedToSign: 0 };
  #packets: Packet[] = [];

  constructor(readonly random: () => number) {}

  reaches(from: Node, to: Node): boolean {
    return from !== to && to.db !== undefined && this.connects(from, to);
  }

  broadcast(from: Node, kind: GossipKind, ssz: Uint8Array) {
    for (const to of this.nodes.filter((node) => this.reaches(from, node))) {
      const delay = Math.floor(this.random() ** 3 * (this.maxDelayIntervals + 1));
      if (this.random() < this.lossRate) this.tally.lost++;
      else this.#packets.push({ from, to, kind, ssz, dueInterval: this.interval + delay });
    }
  }

  async step() {
    this.interval++;
    for (const node of this.nodes) await node.onInterval();
    const due = this.#packets.filter(({ dueInterval }) => dueInterval <= this.interval);
    this.#packets = this.#packets.filter((packet) => !due.includes(packet));
    for (const { from, to, kind, ssz } of due)
      if (this.reaches(from, to)) await to.receive(from, kind, ssz);
  }
}

export class Node {
  db: Database | undefined;

  constructor(
    readonly network: Network,
    readonly index: number,
    readonly datadir: string,
  ) {}

  async start() {
    const { network, datadir } = this;
    const clock = () => genesis.genesisTime * 1000 + network.interval * INTERVAL_MS;
    this.db = await openDatabase({ datadir, genesis, clock, verifier: "none", workers: 0 });
    this.db.on("reorg", () => network.tally.reorgs++);
    this.db.on("dropped", ({ verdict, error }) => {
      if (verdict === "reject") network.blamed.push(error.message);
    });
  }

  async stop() {
    await this.db?.close();
    this.db = undefined;
  }

  async onInterval() {
    const { db } = this;
    await db?.tick();
    if (!db || db.currentSlot() === 0) return;
    const phase = db.currentInterval() % INTERVALS_PER_SLOT;
    if (phase === 0 && db.shouldRunDuties()) await this.#propose(db, db.currentSlot());
    if (phase === 1 && db.shouldRunDuties()) await this.#attest(db, db.currentSlot());
    if (phase === 2) await this.#aggregate(db);
  }

  async receive(from: Node, kind: GossipKind, ssz: Uint8Array) {
    const db = this.db!;
    const source = `node ${from.index}`;
    const { verdict, message, missingRoot } = await db.receiveGossip(kind, ssz, { source });
    if (verdict === "reject") this.network.blamed.push(`${source}: ${message}`);
    if (missingRoot) await this.#closeGap(db, from.db!, missingRoot);
  }

  async #closeGap(db: Database, peer: Database, missingRoot: Root) {
    const oldestFirst: Uint8Array[] = [];
    for (let root = missingRoot; !(await db.getHeader(root)); ) {
      const response = peer.serve.blocksByRoot(encodeBlocksByRootRequest([root]));
      for await (const ssz of decodeResponse(response)) oldestFirst.unshift(ssz);
      const block = identifyBlock(oldestFirst[0]!);
      if (block.root !== root) throw new Error(`${root} was not served`);
      root = block.parentRoot;
    }
    for (const ssz of oldestFirst) await db.importBlock(ssz);
    this.network.tally.fetched += oldestFirst.length;
  }

  async #sign(db: Database, validator: number, role: SigningRole, slot: number) {
    try {
      await db.signing.reserve(validator, role, slot);
    } catch (error) {
      if (!(error instanceof VerityError) || !error.code.startsWith("SLOT_")) throw error;
      this.network.tally.refusedToSign++;
      return false;
    }
    this.network.signed.push(`${validator} ${role} ${slot}`);
    return true;
  }

  async #publish(db: Database, kind: GossipKind, ssz: Uint8Array) {
    const { code, message } = await db.receiveGossip(kind, ssz);
    if (code) throw new Error(`node ${this.index} refused its own ${kind}: ${message}`);
    this.network.broadcast(this, kind, ssz);
  }

  async #propose(db: Database, slot: number) {
    const proposer = slot % VALIDATORS;
    if (proposer % NODES !== this.index || !(await this.#sign(db, proposer, "proposal", slot)))
      return;
    const { block } = await db.buildBlock(slot);
    await this.#publish(db, "block", SignedBlock.serialize({ block, proof: { proof: PROOF } }));
  }

  async #attest(db: Database, slot: number) {
    const data = await db.attestationData(slot);
    for (let validator = this.index; validator < VALIDATORS; validator += NODES) {
      if (!(await this.#sign(db, validator, "attestation", slot))) continue;
      const vote = { validatorIndex: BigInt(validator), data, signature: new Uint8Array(2536) };
      await this.#publish(db, "attestation", SignedAttestation.serialize(vote));
    }
  }

  async #aggregate(db: Database) {
    for (const { data, signatures } of db.drainSignatures()) {
      const participants = BitArray.fromBitLen(VALIDATORS);
      for (const { validator } of signatures) participants.set(validator, true);
      const aggregate = { data, proof: { participants, proof: PROOF } };
      await this.#publish(db, "aggregate", SignedAggregatedAttestation.serialize(aggregate));
    }
  }
}
