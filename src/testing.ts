/**
 * Seeded, valid chains for tests and benchmarks.
 *
 * @packageDocumentation
 */

export type { GeneratedBlock } from "./main/generate/block-builder.js";
export {
  type GeneratedChain,
  type GenerateOptions,
  generateChain,
} from "./main/generate/generate-chain.js";
export { type WrittenChain, writeChain } from "./main/generate/write-chain.js";
