// compiled.cpp: the input for the workload that traces GCC's C++ parser.
template <typename T> struct Box {
	T value;
	template <typename F> auto map(F f) const -> Box<decltype(f(value))>
	{
		return { f(value) };
	}
};

struct Shape {
	virtual ~Shape() = default;
	virtual double area() const = 0;
};

struct Square final : Shape {
	explicit Square(double side) : side(side)
	{
	}
	double area() const override
	{
		return side * side;
	}
	double side; // NOLINT(misc-non-private-member-variables-in-classes)
};

constexpr int triangle(int n) // NOLINT(misc-no-recursion)
{
	return n ? n + triangle(n - 1) : 0;
}

template <typename... Shapes> double total(const Shapes &...shapes)
{
	return (shapes.area() + ...);
}

double measure(int (&sides)[triangle(3)])
{
	double sum = 0;
	for (int side : sides)
		sum += total(Square(Box<int>{ side }.map([](auto v) { return v * 2.5; }).value));
	return sum;
}
