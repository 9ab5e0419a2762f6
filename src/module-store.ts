/**
 * What a module imports, and its transactional store for use without a chain.
 *
 * @packageDocumentation
 */

export type { BlockRef, Root } from "./shared/bytes.js";
export { type ErrorCode, VerityError } from "./shared/errors.js";
export {
  getJson,
  getUint64,
  getValue,
  setJson,
  setUint64,
  setValue,
} from "./shared/module-store/get-set-helpers.js";
export {
  HostError,
  type HostErrorFields,
  type HostErrorKind,
} from "./shared/module-store/host-error.js";
export {
  type ModuleStore,
  type ModuleStoreOptions,
  openModuleStore,
  purgeModuleStore,
} from "./shared/module-store/open-module-store.js";
export { sortableNumber } from "./shared/module-store/sortable-number.js";
export type { KeyPage, LocalStore } from "./shared/module-store/store-interface.js";
export type { Compaction } from "./shared/module-store/store-writer.js";
export type {
  EventHandler,
  InitHandler,
  ModuleBlock,
  ModuleChain,
  ModuleConfig,
  ModuleEvent,
  ModuleHandlers,
  ModuleVote,
} from "./shared/modules/events.js";
