//===- UseSquare.h - A pass outside the tree ------------------------------===//

#ifndef MIL_DOCS_EXAMPLES_OUT_OF_TREE_USESQUARE_H
#define MIL_DOCS_EXAMPLES_OUT_OF_TREE_USESQUARE_H

/// Makes `use-square` known to pipelines.
void registerUseSquare();

#endif // MIL_DOCS_EXAMPLES_OUT_OF_TREE_USESQUARE_H
