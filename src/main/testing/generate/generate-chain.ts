import { type BlockRef, ZERO_ROOT } from "../../../shared/bytes.js";
import {
  DEFAULT_PARAMETERS,
  type SchemeName,
  SIGNATURE_SCHEMES,
} from "../../../shared/chain-parameters.js";
import {
  HISTORICAL_ROOTS_LIMIT,
  MAX_PROOF_BYTES,
  VALIDATOR_REGISTRY_LIMIT,
} from "../../../shared/constants.js";
import { requireInteger, VerityError } from "../../../shared/errors.js";
import type { AggregatedAttestation } from "../../../shared/ssz/containers.js";
import { isJustifiable, supermajority } from "../../../shared/transition/attestations.js";
import type { PostState } from "../../../shared/transition/post-state.js";
import { encodeChunk, RESPONSE_CODES } from "../../../shared/wire/chunks.js";
import { checkGenesis, type Genesis } from "../../engine/genesis/genesis-file.js";
import { attestationOf, BlockBuilder, type GeneratedBlock } from "./block-builder.js";
import { Random } from "./random.js";

/** What to generate. The same options always give the same bytes. */
export interface GenerateOptions {
  /** The last slot, which always has a block. At most 2^18. */
  readonly slots: number;
  /** Default 64. */
  readonly validators?: number;
  /** The size of every proof. By default each has 155 to 236 KB. */
  readonly proofBytes?: number;
  /** Default 1. */
  readonly seed?: number;
  /** In Unix seconds. The default lies so far back that every slot is in the past. */
  readonly genesisTime?: number;
  /** The signature scheme, which sets the size of the keys. Default `"leansig"`. */
  readonly scheme?: SchemeName;
  /** The length of a slot. Default 4,000. */
  readonly slotMs?: number;
  /** The share of slots without a block, from 0 to 1. Default 0. */
  readonly missedSlotRate?: number;
  /** The share of slots whose block is left behind by the next, from 0 to 1. Default 0. */
  readonly forkRate?: number;
  /** Slots, both ends included, in which too few validators vote to justify anything. */
  readonly stalls?: readonly { readonly from: number; readonly to: number }[];
}

/** A valid chain with random bytes for keys and proofs. Blocks are made as they are asked for. */
export interface GeneratedChain {
  /** What a database for it is opened with. */
  readonly genesis: Genesis;
  /** Every block of every branch, ascending by slot. */
  blocks(): Iterable<GeneratedBlock>;
  /** The same blocks, as the bytes of a response for `importResponse`. */
  response(): Iterable<Uint8Array>;
}

const DEFAULT_GENESIS_TIME = 1_700_000_000;
const REAL_PROOF_BYTES = { min: 155_000, max: 236_000 };
/** In a healthy slot, up to this share of the validators fails to vote. */
const MAX_ABSENT_SHARE = 0.125;

type Settings = Required<Omit<GenerateOptions, "proofBytes" | "scheme" | "slotMs">> &
  Pick<GenerateOptions, "proofBytes">;

function settingsOf(options: GenerateOptions): Settings {
  const {
    slots,
    validators = 64,
    proofBytes,
    seed = 1,
    missedSlotRate = 0,
    forkRate = 0,
  } = options;
  const { genesisTime = DEFAULT_GENESIS_TIME, stalls = [] } = options;
  requireInteger("slots", slots, 1, HISTORICAL_ROOTS_LIMIT);
  requireInteger("validators", validators, 1, VALIDATOR_REGISTRY_LIMIT);
  requireInteger("proofBytes", proofBytes ?? 0, 0, MAX_PROOF_BYTES);
  requireInteger("seed", seed);
  for (const { from, to } of stalls) {
    requireInteger("the start of a stall", from, 0, HISTORICAL_ROOTS_LIMIT);
    requireInteger("the end of a stall", to, from, HISTORICAL_ROOTS_LIMIT);
  }
  if (![missedSlotRate, forkRate].every((rate) => rate >= 0 && rate <= 1))
    throw new VerityError("INVALID_ARGUMENT", "a rate must lie between 0 and 1");
  return { slots, validators, proofBytes, seed, genesisTime, missedSlotRate, forkRate, stalls };
}

/** The newest block that votes on top of `parent` could justify. */
function targetOf({ block, history, justified, finalized }: PostState): BlockRef | undefined {
  for (let slot = block.slot; slot > justified.slot; slot--) {
    if (!isJustifiable(slot, finalized.slot)) continue;
    const root = slot === block.slot ? block.root : history.rootAt(slot);
    if (root !== ZERO_ROOT) return { slot, root };
  }
  return undefined;
}

function votesOn(
  parent: PostState,
  slot: number,
  settings: Settings,
  random: Random,
): AggregatedAttestation[] {
  const { validators, stalls } = settings;
  // A vote for what is justified already justifies nothing, but still settles the last fork.
  const mustSettle = settings.forkRate > 0 && slot === settings.slots && parent.slot > 0;
  const target = targetOf(parent) ?? (mustSettle ? parent.justified : undefined);
  const needed = supermajority(validators);
  const stalled = stalls.some(({ from, to }) => from <= slot && slot <= to);
  // The same minority votes throughout a stall, or its tallies would add up.
  const voters = Array.from(
    { length: validators },
    (_, at) => !stalled || at < Math.min(needed - 1, validators / 2),
  );
  const absences = stalled
    ? 0
    : Math.min(validators - needed, Math.floor(validators * MAX_ABSENT_SHARE));
  for (let absence = 0; absence < absences; absence++)
    voters[random.integer(0, validators - 1)] = false;
  if (!target || !voters.includes(true)) return [];
  return [
    attestationOf(
      { slot: parent.slot, head: parent.block, target, source: parent.justified },
      voters,
    ),
  ];
}

function* blocksOf(genesis: Genesis, settings: Settings): Generator<GeneratedBlock> {
  const random = new Random(`blocks ${settings.seed}`);
  const builder = new BlockBuilder(genesis);
  let tip = builder.genesisState;
  let isOrphan = false;
  for (let slot = 1; slot <= settings.slots; slot++) {
    // Resolving a fork needs a competing block, and one more block that carries the votes for it.
    const firstForcedSlot = settings.slots - (isOrphan ? 1 : 0);
    if (random.fraction() < settings.missedSlotRate && slot < firstForcedSlot) continue;
    isOrphan = random.fraction() < settings.forkRate && slot < settings.slots - 1;
    const proof = random.bytes(
      settings.proofBytes ?? random.integer(REAL_PROOF_BYTES.min, REAL_PROOF_BYTES.max),
    );
    const { state, ...block } = builder.build(
      tip,
      slot,
      isOrphan ? [] : votesOn(tip, slot, settings, random),
      proof,
    );
    if (!isOrphan) tip = state;
    yield block;
  }
}

/** Makes a chain for tests and benchmarks. No verifier would accept its proofs. */
export function generateChain(options: GenerateOptions): GeneratedChain {
  const settings = settingsOf(options);
  const random = new Random(`keys ${settings.seed}`);
  const { scheme = DEFAULT_PARAMETERS.scheme.name, slotMs } = options;
  if (!Object.hasOwn(SIGNATURE_SCHEMES, scheme))
    throw new VerityError(
      "INVALID_ARGUMENT",
      `scheme must be ${Object.keys(SIGNATURE_SCHEMES).join(" or ")}`,
    );
  const { publicKeyBytes } = SIGNATURE_SCHEMES[scheme];
  const genesis: Genesis = {
    genesisTime: settings.genesisTime,
    ...(slotMs !== undefined && { slotMs }),
    validators: Array.from({ length: settings.validators }, () => ({
      attestationPublicKey: random.bytes(publicKeyBytes),
      proposalPublicKey: random.bytes(publicKeyBytes),
    })),
  };
  checkGenesis(genesis);
  return {
    genesis,
    blocks: () => blocksOf(genesis, settings),
    *response() {
      for (const { ssz } of blocksOf(genesis, settings))
        yield encodeChunk(RESPONSE_CODES.SUCCESS, ssz);
    },
  };
}
