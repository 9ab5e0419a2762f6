import type { BlockRef, Root } from "../../../shared/bytes.js";
import { present } from "../../../shared/errors.js";
import type { Checkpoints } from "../../../shared/ssz/state-bytes.js";

/** A block with a state. Its place in the tree never changes, so a view may read it at any time. */
export class BlockNode implements BlockRef {
  readonly slot: number;
  readonly root: Root;
  readonly parent: BlockNode | undefined;
  readonly depth: number;
  /** How many blocks the tree had before this one. */
  readonly ordinal: number;
  /** A far ancestor, spaced so that any other is reached in a logarithmic number of steps. */
  readonly jump: BlockNode;
  largestChild: BlockNode | undefined;
  /** Shared by a path of largest-root children; `leaf` is the head if no vote lies on the path. */
  defaultPath: { leaf: BlockNode };
  /** Kept on leaves alone, since only a leaf can be the head. */
  checkpoints: Checkpoints | undefined;

  constructor({ slot, root }: BlockRef, parent: BlockNode | undefined, ordinal: number) {
    this.slot = slot;
    this.root = root;
    this.parent = parent;
    this.depth = parent ? parent.depth + 1 : 0;
    this.ordinal = ordinal;
    const merges =
      parent && parent.depth - parent.jump.depth === parent.jump.depth - parent.jump.jump.depth;
    this.jump = merges ? parent.jump.jump : (parent ?? this);
    this.defaultPath = { leaf: this };
  }

  /** The last of this block and its ancestors at or below `slot`, if the tree reaches that far. */
  atOrBefore(slot: number): BlockNode | undefined {
    let node: BlockNode | undefined = this;
    while (node && node.slot > slot)
      node = node.parent && node.jump.slot > slot ? node.jump : node.parent;
    return node;
  }

  atDepth(depth: number): BlockNode {
    let node: BlockNode = this;
    while (node.parent && node.depth > depth)
      node = node.jump.depth >= depth ? node.jump : node.parent;
    return node;
  }

  /** A block counts as its own descendant. */
  descendsFrom(ancestor: BlockNode): boolean {
    return this.atDepth(ancestor.depth) === ancestor;
  }

  commonAncestor(other: BlockNode): BlockNode {
    let a = this.atDepth(other.depth);
    let b = other.atDepth(this.depth);
    while (a !== b && a.parent && b.parent) {
      const far = a.jump !== b.jump;
      a = far ? a.jump : a.parent;
      b = far ? b.jump : b.parent;
    }
    return a;
  }

  /** This block and its ancestors above `slot`, newest first. */
  ancestorsAbove(slot: number): BlockNode[] {
    const nodes: BlockNode[] = [];
    for (let node: BlockNode | undefined = this; node && node.slot > slot; node = node.parent)
      nodes.push(node);
    return nodes;
  }
}

/** The blocks of `fork_choice_blocks` that descend from one anchor. All of them, because any may become a parent. */
export class BlockTree {
  readonly anchor: BlockNode;
  highestSlot: number;
  readonly #nodes = new Map<Root, BlockNode>();
  readonly #byOrdinal: BlockNode[] = [];

  constructor(anchor: BlockRef) {
    this.anchor = new BlockNode(anchor, undefined, 0);
    this.highestSlot = anchor.slot;
    this.#nodes.set(anchor.root, this.anchor);
    this.#byOrdinal.push(this.anchor);
  }

  get size(): number {
    return this.#nodes.size;
  }

  get(root: Root): BlockNode | undefined {
    return this.#nodes.get(root);
  }

  has(root: Root): boolean {
    return this.#nodes.has(root);
  }

  /** Nearly every new block is above all stored ones, and a large tree is slow to search. */
  hasBlock({ slot, root }: BlockRef): boolean {
    return slot <= this.highestSlot && this.#nodes.has(root);
  }

  /** For a root that is known to be stored. */
  require(root: Root): BlockNode {
    return present(this.#nodes.get(root), "a stored block");
  }

  /** The highest block that is on a chain, whose root at each slot `rootAt` gives. */
  highestOn(rootAt: (slot: number) => Root): BlockNode | undefined {
    for (let slot = this.highestSlot; slot >= this.anchor.slot; slot--) {
      const node = this.#nodes.get(rootAt(slot));
      if (node?.slot === slot) return node;
    }
    return undefined;
  }

  /** The first `count` blocks that were added. Parents come before their children. */
  nodes(count = this.size): BlockNode[] {
    return this.#byOrdinal.slice(0, count);
  }

  add(block: BlockRef, parent: BlockNode): BlockNode {
    const node = new BlockNode(block, parent, this.#nodes.size);
    this.#nodes.set(node.root, node);
    this.#byOrdinal.push(node);
    this.highestSlot = Math.max(this.highestSlot, node.slot);
    parent.checkpoints = undefined;
    if (parent.largestChild && parent.largestChild.root > node.root) return node;

    if (parent.largestChild) {
      const displaced = { leaf: parent.defaultPath.leaf };
      for (const below of displaced.leaf.ancestorsAbove(parent.slot)) below.defaultPath = displaced;
    }
    parent.largestChild = node;
    node.defaultPath = parent.defaultPath;
    node.defaultPath.leaf = node;
    return node;
  }
}
