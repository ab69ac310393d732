// Makes, in the working folder, tables that python-casacore reads but cannot make.
// The names of those that the crate must refuse start with "refused".

#include <casacore/casa/Arrays/ArrayMath.h>
#include <casacore/casa/Arrays/ArrayUtil.h>
#include <casacore/casa/Containers/Record.h>
#include <casacore/tables/DataMan.h>
#include <casacore/tables/DataMan/CompressComplex.h>
#include <casacore/tables/DataMan/TiledDataStManAccessor.h>
#include <casacore/tables/DataMan/VirtualTaQLColumn.h>
#include <casacore/tables/Tables.h>

using namespace casacore;

template <class T>
void fill_arrays(Table& table, const String& name, const IPosition& shape, rownr_t first = 0) {
  ArrayColumn<T> column(table, name);
  for (rownr_t row = first; row < table.nrow(); ++row) {
    Array<T> cell(shape);
    int index = 0;
    for (T& value : cell) value = T((row * 131 + index++ * 7) % 251 % (sizeof(T) == 1 ? 3 : 251));
    column.put(row, cell);
  }
}

template <class T>
void fill_scalars(Table& table, const String& name) {
  ScalarColumn<T> column(table, name);
  for (rownr_t row = 0; row < table.nrow(); ++row) column.put(row, T(row * 977 % 60001));
}

Vector<String> names(const char* list) { return stringToVector(list); }

// Cubes with two axes of rows, told apart by an id. The last one grows.
void data_cubes(const String& name, Table::EndianFormat order, bool has_coordinates) {
  TableDesc description;
  description.addColumn(ArrayColumnDesc<Bool>("FLAG", 2));
  description.addColumn(ArrayColumnDesc<Float>("WEIGHT", 2));
  description.addColumn(ArrayColumnDesc<Complex>("DATA", 2));
  description.addColumn(ArrayColumnDesc<Int>("COUNT", 2));
  description.addColumn(ScalarColumnDesc<Int>("ID"));
  description.addColumn(ScalarColumnDesc<String>("LABEL"));
  if (has_coordinates) {
    description.addColumn(ArrayColumnDesc<Float>("POLARISATION", 1));
    description.addColumn(ArrayColumnDesc<Double>("FREQUENCY", 1));
    description.addColumn(ScalarColumnDesc<Int>("BASELINE"));
    description.addColumn(ScalarColumnDesc<Double>("TIME"));
  }
  description.defineHypercolumn("cubes", 4, names("COUNT,FLAG,DATA,WEIGHT"),
                                names(has_coordinates ? "POLARISATION,FREQUENCY,BASELINE,TIME" : ""),
                                names("ID,LABEL"));
  SetupNewTable setup(name, description, Table::New);
  setup.bindAll(TiledDataStMan("cubes"));
  Table table(setup, 0, false, order);
  TiledDataStManAccessor cubes(table, "cubes");
  const auto ramp = [](auto first, size_t length) {
    Vector<decltype(first)> values(length);
    indgen(values, first);
    return values;
  };
  const auto id = [](int number) {
    Record values;
    values.define("ID", number);
    values.define("LABEL", "cube " + String::toString(number));
    return values;
  };
  const auto cell = [](int number) { return IPosition(2, 2 + number, 5 + 2 * number); };
  const auto fill = [&](int number, rownr_t first) {
    fill_arrays<Bool>(table, "FLAG", cell(number), first);
    fill_arrays<Float>(table, "WEIGHT", cell(number), first);
    fill_arrays<Complex>(table, "DATA", cell(number), first);
    fill_arrays<Int>(table, "COUNT", cell(number), first);
  };
  for (int number : {0, 1, 2}) {
    const int steps = number == 0 ? 4 : 0;
    Record values = id(number);
    if (has_coordinates) {
      values.define("POLARISATION", ramp(1.0f, cell(number)[0]));
      values.define("FREQUENCY", ramp(1e8 * number, cell(number)[1]));
      values.define("BASELINE", ramp(10 * number, 3));
      if (steps) values.define("TIME", ramp(5.0, steps));
    }
    table.addRow(3 * steps);
    cubes.addHypercube(cell(number).concatenate(IPosition(2, 3, steps)), IPosition(4, 2, 3, 2, 3),
                       values);
    if (steps) fill(number, 0);
  }
  for (int number : {1, 2, 2, 1, 2}) {
    const rownr_t first = table.nrow();
    Record values = id(number);
    if (has_coordinates) values.define("TIME", ramp(double(first), 2));
    table.addRow(6);
    cubes.extendHypercube(2, values);
    fill(number, first);
  }
}

// Scalars in tiles, and a hypercolumn with coordinates in each manager that allows them.
void hypercolumns(const String& name, Table::EndianFormat order) {
  TableDesc description;
  description.addColumn(ScalarColumnDesc<Float>("SCALAR"));
  description.addColumn(ScalarColumnDesc<Bool>("FLAG_ROW"));
  description.defineHypercolumn("scalars", 1, names("SCALAR,FLAG_ROW"));
  for (const String manager : {"COLUMN", "SHAPE", "CELL"}) {
    const bool has_rows = manager != "CELL";
    description.addColumn(ArrayColumnDesc<Double>(manager, IPosition(2, 3, 4), ColumnDesc::FixedShape));
    description.addColumn(ArrayColumnDesc<Float>(manager + "_Y", IPosition(1, 4), ColumnDesc::FixedShape));
    if (has_rows) description.addColumn(ScalarColumnDesc<Double>(manager + "_Z"));
    const String coordinates = "," + manager + "_Y" + (has_rows ? "," + manager + "_Z" : "");
    description.defineHypercolumn(manager, 2 + has_rows, names(manager.c_str()), names(coordinates.c_str()));
  }
  SetupNewTable setup(name, description, Table::New);
  const auto bind = [&](const DataManager& manager, const char* columns) {
    for (const String& column : names(columns)) setup.bindColumn(column, manager);
  };
  TiledColumnStMan scalars("scalars", IPosition(1, 5)), column("COLUMN", IPosition(3, 2, 3, 4));
  TiledShapeStMan shape("SHAPE", IPosition(3, 2, 3, 4));
  TiledCellStMan cell("CELL", IPosition(2, 2, 3));
  bind(scalars, "SCALAR,FLAG_ROW");
  bind(column, "COLUMN,COLUMN_Y,COLUMN_Z");
  bind(shape, "SHAPE,SHAPE_Y,SHAPE_Z");
  bind(cell, "CELL,CELL_Y");
  Table table(setup, 13, false, order);
  fill_scalars<Float>(table, "SCALAR");
  fill_scalars<Bool>(table, "FLAG_ROW");
  for (const String manager : {"COLUMN", "SHAPE", "CELL"}) {
    fill_arrays<Double>(table, manager, IPosition(2, 3, 4));
    fill_arrays<Float>(table, manager + "_Y", IPosition(1, 4));
    if (manager != "CELL") fill_scalars<Double>(table, manager + "_Z");
  }
}

// Python cannot open a table that has these.
void unsigned_shorts(const String& name, Table::EndianFormat order, const DataManager& manager) {
  TableDesc description;
  description.addColumn(ScalarColumnDesc<uShort>("SCALAR"));
  description.addColumn(ArrayColumnDesc<uShort>("ARRAY"));
  SetupNewTable setup("ushort-" + name, description, Table::New);
  setup.bindAll(manager);
  Table table(setup, 3, false, order);
  fill_scalars<uShort>(table, "SCALAR");
  fill_arrays<uShort>(table, "ARRAY", IPosition(1, 2));
}

// Empty and unwritten arrays, and a keyword whose fields its description lists.
void rare_cells(const String& name, Table::EndianFormat order, const DataManager& manager) {
  TableDesc description;
  description.addColumn(ArrayColumnDesc<Float>("EMPTY"));
  description.addColumn(ArrayColumnDesc<String>("UNFILLED"));
  description.addColumn(ArrayColumnDesc<String>("UNWRITTEN", IPosition(2, 2, 3)));
  description.addColumn(ArrayColumnDesc<String>("DIRECT", IPosition(1, 2), ColumnDesc::Direct));
  RecordDesc inner, outer;
  inner.addField("number", TpShort);
  inner.addField("list", TpArrayDouble, IPosition(1, 2));
  outer.addField("inner", inner);
  TableRecord structured(outer);
  structured.rwSubRecord("inner").define("number", Short(-3));
  structured.rwSubRecord("inner").define("list", Vector<Double>(2, 1.5));
  description.rwKeywordSet().defineRecord("structured", structured);
  SetupNewTable setup(name, description, Table::New);
  setup.bindAll(manager);
  Table table(setup, 9, false, order);
  fill_arrays<Float>(table, "EMPTY", IPosition(2, 3, 0), 4);
  ArrayColumn<String>(table, "UNFILLED").setShape(3, IPosition(1, 4));
}

Table plain(const String& name, const StorageOption& storage = StorageOption::SepFile) {
  TableDesc description;
  description.addColumn(ScalarColumnDesc<Int>("PLAIN"));
  description.addColumn(ArrayColumnDesc<Int>("STORED"));
  SetupNewTable setup(name, description, Table::New, storage);
  Table table(setup, 3);
  fill_scalars<Int>(table, "PLAIN");
  return table;
}

void with_engine(const String& name, const ColumnDesc& column, const DataManager& engine) {
  plain(name).addColumn(column, engine);
}

int main() {
  for (const auto order : {Table::BigEndian, Table::LittleEndian}) {
    const String ending = order == Table::BigEndian ? "-big" : "-little";
    data_cubes("cubes" + ending, order, false);
    data_cubes("coordinates" + ending, order, true);
    hypercolumns("hypercolumns" + ending, order);
    for (const auto make : {rare_cells, unsigned_shorts}) {
      make("standard" + ending, order, StandardStMan());
      make("incremental" + ending, order, IncrementalStMan());
      make("aipsio" + ending, order, StManAipsIO());
    }
  }
  with_engine("refused-CompressComplex", ArrayColumnDesc<Complex>("LACKED"),
              CompressComplex("LACKED", "STORED", 1.0f));
  with_engine("refused-VirtualTaQLColumn", ScalarColumnDesc<Int>("LACKED"),
              VirtualTaQLColumn("2 * PLAIN"));
  plain("refused-container", StorageOption::MultiFile);
}
