import { fromHex } from "../../shared/bytes.js";
import {
  HostError,
  type HostErrorFields,
  storeError,
} from "../../shared/module-store/host-error.js";
import type { LocalStore } from "../../shared/module-store/local-store.js";
import type { EncodedEvent, Manifest } from "../../shared/modules/messages.js";
import { BlockHeader } from "../../shared/ssz/types.js";
import type { Guest } from "./guest.js";
import { instantiateComponent } from "./transpile.js";

interface WitEvent {
  readonly tag: EncodedEvent["type"];
  readonly val: object;
}

interface ComponentExports {
  init(config: [string, string][]): void;
  onEvent(event: WitEvent): void;
}

function toWit(event: EncodedEvent): WitEvent {
  const checkpoint = { slot: BigInt(event.slot), root: fromHex(event.root) };
  if (event.type === "finalized") return { tag: event.type, val: checkpoint };
  const header = BlockHeader.deserialize(event.header);
  return { tag: event.type, val: { ...header, ...checkpoint, body: event.body } };
}

function configText(value: unknown): string {
  if (value instanceof Date) return value.toISOString();
  if (typeof value !== "object") return String(value);
  return JSON.stringify(value, (_, part) => (typeof part === "bigint" ? String(part) : part));
}

// In both directions, jco carries the error of a `result` as the `payload` of an exception.
export async function loadComponent(manifest: Manifest): Promise<Guest> {
  let current: LocalStore | undefined;

  function callHost<T>(call: (store: LocalStore) => T): T {
    try {
      if (current) return call(current);
      throw storeError("transactionEnded", "the store was used outside init and on-event");
    } catch (error) {
      throw error instanceof HostError ? { payload: error } : error;
    }
  }

  function callGuest(store: LocalStore, call: () => void): void {
    current = store;
    try {
      call();
    } catch (error) {
      if (!(error instanceof Error && "payload" in error)) throw error;
      throw new HostError(error.payload as HostErrorFields);
    }
  }

  const component = (await instantiateComponent(manifest, {
    "verity:host/types": {},
    "verity:host/local-store": {
      get: (key: string) => callHost((store) => store.get(key)),
      set: (key: string, value: Uint8Array) => callHost((store) => store.set(key, value)),
      delete: (key: string) => callHost((store) => store.delete(key)),
      listKeys: (prefix: string) => callHost((store) => store.listKeys(prefix)),
    },
  })) as ComponentExports;
  if (typeof component.init !== "function" || typeof component.onEvent !== "function") {
    throw new Error(`${manifest.entry} must export init and on-event`);
  }
  const config = Object.entries(manifest.config).map(([key, value]): [string, string] => [
    key,
    configText(value),
  ]);
  return {
    init: (store) => callGuest(store, () => component.init(config)),
    onEvent: (event, store) => callGuest(store, () => component.onEvent(toWit(event))),
  };
}
