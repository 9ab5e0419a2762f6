import type { Genesis } from "../../../src/index.js";
import { MemoryBackend } from "../../../src/main/engine/backend/memory-backend.js";
import { FAMILIES } from "../../../src/main/engine/store/schema.js";
import {
  attestationOf,
  BlockBuilder,
  type BuiltBlock,
} from "../../../src/main/testing/generate/block-builder.js";
import type { PostState } from "../../../src/shared/transition/post-state.js";

/** Builds branches on a chain of four validators. */
export function branches(genesis: Genesis) {
  const builder = new BlockBuilder(genesis);
  const grow = (parent: PostState, slots: readonly number[], hasVotes: boolean): BuiltBlock[] => {
    let tip = parent;
    return slots.map((at) => {
      const { slot, block, justified: source } = tip;
      const vote = attestationOf({ slot, head: block, target: block, source }, [true, true, true]);
      const built = builder.build(tip, at, hasVotes && slot > 0 ? [vote] : [], Buffer.alloc(16));
      tip = built.state;
      return built;
    });
  };
  return {
    start: builder.genesisState,
    empty: (parent: PostState, slots: readonly number[]) => grow(parent, slots, false),
    /** Each block votes for its parent. */
    voting: (parent: PostState, slots: readonly number[]) => grow(parent, slots, true),
  };
}

export const slotsFrom = (first: number, count: number, step = 1) =>
  Array.from({ length: count }, (_, at) => first + at * step);

/** Calls `onRead` before each read, of a snapshot or not, so that a test can fail or hold it. */
export class WatchedBackend extends MemoryBackend {
  onRead: (family: string) => unknown = () => {};

  constructor() {
    super(FAMILIES);
  }

  override async get(family: string, keys: readonly Uint8Array[]) {
    await this.onRead(family);
    return super.get(family, keys);
  }

  override snapshot(): ReturnType<MemoryBackend["snapshot"]> {
    const snapshot = super.snapshot();
    return {
      ...snapshot,
      get: async (family, keys) => {
        await this.onRead(family);
        return snapshot.get(family, keys);
      },
      scan: (family, range) => {
        this.onRead(family);
        return snapshot.scan(family, range);
      },
    };
  }
}
