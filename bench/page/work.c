// Builds, simplifies and evaluates random expressions: short calls, in stacks of uneven depth.
// Its argument is the number of rounds.
#include <stdlib.h>

#define MOST_NODES 4096
#define APART __attribute__((noinline))

enum kind { NUMBER, SUM, PRODUCT, NEGATION, KINDS };

struct node {
	enum kind kind;
	unsigned value;
	struct node *left, *right;
};

static struct node nodes[MOST_NODES];
static size_t used;
static unsigned long seed = 1;
static volatile unsigned sink;

APART static unsigned pick(unsigned choices)
{
	seed = seed * 6364136223846793005ul + 1442695040888963407ul;
	return (unsigned)(seed >> 33) % choices;
}

APART static struct node *new_node(enum kind kind)
{
	nodes[used] = (struct node){ .kind = kind, .value = pick(1000) };
	return &nodes[used++];
}

APART static unsigned digit_sum(unsigned value)
{
	unsigned sum = 0;
	for (; value; value /= 10)
		sum += value % 10;
	return sum;
}

// NOLINTBEGIN(misc-no-recursion): deep stacks are what is measured
APART static struct node *grow(unsigned size)
{
	struct node *node = new_node(size > 2 ? 1 + pick(KINDS - 1) : NUMBER);
	unsigned left = node->kind == NEGATION ? size - 1 : pick(size);
	if (node->kind != NUMBER)
		node->left = grow(left ? left : 1);
	if (node->kind == SUM || node->kind == PRODUCT)
		node->right = grow(size - left);
	return node;
}

APART static unsigned evaluate(const struct node *node)
{
	if (node->kind == NUMBER)
		return 1 + digit_sum(node->value);
	if (node->kind == NEGATION)
		return -evaluate(node->left);
	unsigned left = evaluate(node->left), right = evaluate(node->right);
	return node->kind == SUM ? left + right : left * right;
}

APART static void simplify(struct node *node)
{
	if (node->kind == NUMBER)
		return;
	simplify(node->left);
	if (node->right)
		simplify(node->right);
	if (!pick(8))
		*node = (struct node){ .kind = NUMBER, .value = evaluate(node) };
}
// NOLINTEND(misc-no-recursion)

APART void work(int rounds)
{
	for (int round = 0; round < rounds; round++) {
		used = 0;
		struct node *root = grow(20 + pick(400));
		simplify(root);
		sink = evaluate(root);
	}
}

int main(int argc, char **argv)
{
	work(argc > 1 ? atoi(argv[1]) : 1);
	return 0;
}
