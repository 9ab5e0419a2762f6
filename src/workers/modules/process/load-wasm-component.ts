import { type BlockRef, fromHex, type Root } from "../../../shared/bytes.js";
import type { SlotTiming } from "../../../shared/clock.js";
import type { EncodedEvent, LoadedModule, Manifest } from "../../../shared/modules/messages.js";
import {
  HostError,
  type HostErrorFields,
  storeError,
} from "../../../shared/modules/store/host-error.js";
import type { LocalStore } from "../../../shared/modules/store/types.js";
import { BlockHeader } from "../../../shared/ssz/containers.js";
import { readState, readValidators } from "./host-reads.js";
import { instantiateComponent } from "./transpile-wasm.js";

interface WitEvent {
  readonly tag: EncodedEvent["type"];
  readonly val: object;
}

interface ComponentExports {
  init(config: [string, string][]): void;
  onEvent(event: WitEvent): void;
}

function toCheckpoint({ slot, root }: BlockRef): object {
  return { slot: BigInt(slot), root: fromHex(root) };
}

/** The bindings of version 0.1.0 pass over the fields that it lacks. */
function toWit(event: EncodedEvent): WitEvent {
  if (event.type === "finalized") return { tag: event.type, val: toCheckpoint(event) };
  const block = {
    ...BlockHeader.deserialize(event.header),
    ...toCheckpoint(event),
    body: event.body,
    justified: event.justified && toCheckpoint(event.justified),
    finalized: event.finalized && toCheckpoint(event.finalized),
  };
  return { tag: event.type, val: block };
}

function configText(value: unknown): string {
  if (value instanceof Date) return value.toISOString();
  if (typeof value !== "object") return String(value);
  return JSON.stringify(value, (_, part) => (typeof part === "bigint" ? String(part) : part));
}

// In both directions, jco carries the error of a `result` as the `payload` of an exception.
export async function loadComponent(manifest: Manifest, timing: SlotTiming): Promise<LoadedModule> {
  let current: { readonly store: LocalStore; readonly block: Root } | undefined;

  function callHost<T>(call: (store: LocalStore, block: Root) => T): T {
    try {
      if (current) return call(current.store, current.block);
      throw storeError("transactionEnded", "the host was called outside init and on-event");
    } catch (error) {
      throw error instanceof HostError ? { payload: error } : error;
    }
  }

  const component = (await instantiateComponent(manifest, {
    "verity:host/types": {},
    "verity:host/local-store": {
      get: (key: string) => callHost((store) => store.get(key)),
      set: (key: string, value: Uint8Array) => callHost((store) => store.set(key, value)),
      delete: (key: string) => callHost((store) => store.delete(key)),
      listKeys: (prefix: string) => callHost((store) => store.listKeys(prefix)),
      listKeysPage: (prefix: string, after: string | undefined, limit: number) =>
        callHost((store) => store.listKeys(prefix, { after, limit })),
    },
    "verity:host/chain": {
      genesisTime: () => BigInt(timing.genesisTime),
      slotMs: () => BigInt(timing.slotMs),
      state: () => callHost((_, block) => readState(block)),
      validators: () => callHost(readValidators),
    },
  })) as ComponentExports;
  if (typeof component.init !== "function" || typeof component.onEvent !== "function")
    throw new Error(`${manifest.entry} must export init and on-event`);
  const config = Object.entries(manifest.config).map(([key, value]): [string, string] => [
    key,
    configText(value),
  ]);
  return (call, store) => {
    current = { store, block: call.root };
    try {
      if (call.type === "init") component.init(config);
      else component.onEvent(toWit(call));
    } catch (error) {
      if (!(error instanceof Error && "payload" in error)) throw error;
      throw new HostError(error.payload as HostErrorFields);
    } finally {
      current = undefined;
    }
  };
}
