import { getUint64, type LocalStore, type ModuleEvent, setUint64 } from "verity-db/module-store";

export function onEvent({ type }: ModuleEvent, store: LocalStore): void {
  if (type === "finalized") return;
  setUint64(
    store,
    "blocks",
    (getUint64(store, "blocks") ?? 0n) + (type === "block-applied" ? 1n : -1n),
  );
}
