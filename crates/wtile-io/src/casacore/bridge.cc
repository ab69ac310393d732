// A C interface to casacore's tables. ffi.rs declares the same functions and structs.
// Each function returns false, and sends one message to `error`, instead of throwing.

#include <casacore/casa/Arrays/Slicer.h>
#include <casacore/casa/Arrays/Vector.h>
#include <casacore/casa/OS/Path.h>
#include <casacore/tables/DataMan/StandardStMan.h>
#include <casacore/tables/DataMan/TiledColumnStMan.h>
#include <casacore/tables/DataMan/TiledShapeStMan.h>
#include <casacore/tables/Tables/ArrColDesc.h>
#include <casacore/tables/Tables/ArrayColumn.h>
#include <casacore/tables/Tables/RefRows.h>
#include <casacore/tables/Tables/ScaColDesc.h>
#include <casacore/tables/Tables/ScalarColumn.h>
#include <casacore/tables/Tables/SetupNewTab.h>
#include <casacore/tables/Tables/Table.h>
#include <casacore/tables/Tables/TableDesc.h>
#include <casacore/tables/Tables/TableLock.h>
#include <casacore/tables/Tables/TableRecord.h>

#include <cerrno>
#include <cstdint>
#include <stdexcept>
#include <string>

using namespace casacore;

// Where strings go: `push` is called once for each.
struct Sink {
  void* strings;
  void (*push)(void* strings, const char* text, size_t length);
};

enum class Kind : int32_t { Bool, Int, Float, Double, Complex, Text };
enum class Storage : int32_t { Shared, Own, Tiled };

// The same part of the cell in each of some rows. Axes are in casacore's order, fastest first.
struct Cells {
  const char* column;
  Kind kind;
  const uint64_t* rows;
  size_t row_count;
  size_t axes;           // 0 for scalars
  const int64_t* shape;  // of the part
  const int64_t* start;  // null for whole cells
};

struct NewColumn {
  const char* name;
  Kind kind;
  Storage storage;
  size_t axes;           // 0 for scalars
  const int64_t* shape;  // null if it varies
  const int64_t* tile;   // axes + 1 lengths, for Storage::Tiled
  const char* unit;      // these three may be empty
  const char* measure;
  const char* frame;
};

namespace {

// Large enough that a scan of a scalar column is not one system call for every few rows.
constexpr Int kOwnBucketBytes = 32768;

void send(Sink sink, const std::string& text) { sink.push(sink.strings, text.data(), text.size()); }

template <class Body>
bool guarded(Sink error, Body body) noexcept {
  errno = 0;  // casacore quotes it even where no call has failed
  try {
    body();
    return true;
  } catch (const std::exception& exception) {
    send(error, exception.what());
  } catch (...) {
    send(error, "unknown C++ exception");
  }
  return false;
}

// Calls `body` with a value of the element type.
template <class Body>
void with_type(Kind kind, Body body) {
  switch (kind) {
    case Kind::Bool: return body(Bool());
    case Kind::Int: return body(Int());
    case Kind::Float: return body(Float());
    case Kind::Double: return body(Double());
    case Kind::Complex: return body(Complex());
    case Kind::Text: return body(String());
  }
}

IPosition position(const int64_t* values, size_t count) {
  IPosition result(count);
  for (size_t axis = 0; axis < count; ++axis) result[axis] = values[axis];
  return result;
}

// casacore checks row numbers only in its debug builds.
rownr_t checked(const Table& table, uint64_t row) {
  if (row >= table.nrow()) throw std::out_of_range("there is no row " + std::to_string(row));
  return row;
}

// casacore would replace $NAME in a path, and so reach another table than the one asked for.
String literal(const String& path) {
  if (Path(path).expandedName() != path) {
    throw std::invalid_argument("casacore reads the $ in its path as an environment variable");
  }
  return path;
}

// Calls `body` with the rows, and with an array that borrows `values`.
template <class T, class Body>
void with_cells(const Table& table, const Cells& cells, void* values, Body body) {
  Vector<rownr_t> rows(cells.row_count);
  for (size_t i = 0; i < cells.row_count; ++i) rows[i] = checked(table, cells.rows[i]);
  const IPosition shape = position(cells.shape, cells.axes);
  Array<T> array(shape.concatenate(IPosition(1, cells.row_count)), static_cast<T*>(values), SHARE);
  body(RefRows(rows, false, true), array);
}

Slicer part(const Cells& cells) {
  return Slicer(position(cells.start, cells.axes), position(cells.shape, cells.axes));
}

template <class T>
ColumnDesc describe(const NewColumn& column) {
  if (column.axes == 0) return ScalarColumnDesc<T>(column.name);
  if (!column.shape) return ArrayColumnDesc<T>(column.name, Int(column.axes));
  const int direct = column.storage == Storage::Tiled ? 0 : ColumnDesc::Direct;
  return ArrayColumnDesc<T>(column.name, position(column.shape, column.axes),
                            ColumnDesc::FixedShape | direct);
}

void add_keywords(TableRecord& keywords, const NewColumn& column) {
  const String measure = column.measure;
  if (*column.unit) {
    const size_t parts = measure == "direction" ? 2 : measure == "uvw" || measure == "position" ? 3 : 1;
    keywords.define("QuantumUnits", Vector<String>(parts, String(column.unit)));
  }
  if (!measure.empty()) {
    TableRecord info;
    info.define("type", measure);
    info.define("Ref", String(column.frame));
    keywords.defineRecord("MEASINFO", info);
  }
}

// A storage manager keeps its name when its column is renamed, so the obvious name may be taken.
String unused_manager_name(const Table& table, String name) {
  const Record managers = table.dataManagerInfo();
  for (uInt i = 0; i < managers.nfields(); ++i) {
    if (managers.subRecord(i).asString("NAME") == name) return unused_manager_name(table, name + "_");
  }
  return name;
}

}  // namespace

extern "C" {

bool wtile_table_open(const char* path, bool writable, Table** table, Sink error) {
  return guarded(error, [&] {
    // A writer keeps its lock to the end, so that a new column appears only when it is flushed.
    const TableLock lock(writable ? TableLock::PermanentLocking : TableLock::AutoNoReadLocking);
    *table = new Table(literal(path), lock, writable ? Table::Update : Table::Old);
  });
}

bool wtile_table_open_subtable(Table* parent, const char* name, Table** table, Sink error) {
  return guarded(error, [&] { *table = new Table(parent->keywordSet().asTable(name)); });
}

bool wtile_table_create(const char* path, uint64_t rows, Table** table, Sink error) {
  return guarded(error, [&] {
    SetupNewTable setup(literal(path), TableDesc(), Table::NewNoReplace);
    *table = new Table(setup, TableLock(TableLock::PermanentLocking), rows);
  });
}

bool wtile_table_flush(Table* table, Sink error) {
  return guarded(error, [&] { table->flush(); });
}

// Flush first: the destructor does too, and aborts the process if that fails.
void wtile_table_close(Table* table) { delete table; }

// The row count, and the tables on disk that hold the rows.
bool wtile_table_extent(Table* table, uint64_t* rows, Sink parts, Sink error) {
  return guarded(error, [&] {
    *rows = table->nrow();
    const Block<String> names = table->getPartNames(true);
    for (size_t i = 0; i < names.size(); ++i) send(parts, names[i]);
  });
}

bool wtile_table_columns(Table* table, bool only_complex, Sink names, Sink error) {
  return guarded(error, [&] {
    const TableDesc& description = table->tableDesc();
    for (uInt i = 0; i < description.ncolumn(); ++i) {
      if (!only_complex || description[i].dataType() == TpComplex) send(names, description[i].name());
    }
  });
}

// Writes `axes` lengths for each row; zeros for a cell that is undefined or has other axes.
bool wtile_table_shapes(Table* table, const char* name, const uint64_t* rows, size_t row_count,
                        size_t axes, int64_t* shapes, Sink error) {
  return guarded(error, [&] {
    const TableColumn column(*table, name);
    for (size_t i = 0; i < row_count; ++i) {
      const rownr_t row = checked(*table, rows[i]);
      const IPosition shape = column.isDefined(row) ? column.shape(row) : IPosition();
      for (size_t axis = 0; axis < axes; ++axis) *shapes++ = shape.size() == axes ? shape[axis] : 0;
    }
  });
}

bool wtile_table_get(Table* table, const Cells* cells, void* values, Sink error) {
  return guarded(error, [&] {
    with_type(cells->kind, [&](auto element) {
      using T = decltype(element);
      with_cells<T>(*table, *cells, values, [&](const RefRows& rows, Array<T>& array) {
        if (cells->axes == 0) {
          Vector<T> vector(array);
          ScalarColumn<T>(*table, cells->column).getColumnCells(rows, vector);
        } else if (cells->start) {
          ArrayColumn<T>(*table, cells->column).getColumnCells(rows, part(*cells), array);
        } else {
          ArrayColumn<T>(*table, cells->column).getColumnCells(rows, array);
        }
      });
    });
  });
}

bool wtile_table_put(Table* table, const Cells* cells, const void* values, Sink error) {
  return guarded(error, [&] {
    with_type(cells->kind, [&](auto element) {
      using T = decltype(element);
      with_cells<T>(*table, *cells, const_cast<void*>(values), [&](const RefRows& rows, Array<T>& array) {
        if (cells->axes == 0) {
          ScalarColumn<T>(*table, cells->column).putColumnCells(rows, Vector<T>(array));
        } else if (cells->start) {
          ArrayColumn<T>(*table, cells->column).putColumnCells(rows, part(*cells), array);
        } else {
          ArrayColumn<T>(*table, cells->column).putColumnCells(rows, array);
        }
      });
    });
  });
}

bool wtile_table_get_text(Table* table, const char* column, uint64_t row, Sink text, Sink error) {
  return guarded(error, [&] { send(text, ScalarColumn<String>(*table, column)(checked(*table, row))); });
}

bool wtile_table_put_text(Table* table, const char* column, uint64_t row, const char* const* texts,
                          size_t count, Sink error) {
  return guarded(error, [&] {
    Vector<String> values(count);
    for (size_t i = 0; i < count; ++i) values[i] = texts[i];
    if (count == 1 && table->tableDesc()[column].isScalar()) {
      ScalarColumn<String>(*table, column).put(checked(*table, row), values[0]);
    } else {
      ArrayColumn<String>(*table, column).put(checked(*table, row), values);
    }
  });
}

// The name of a measure's reference frame, which is fixed or given by another column.
// Sends nothing where the table does not say.
bool wtile_table_frame(Table* table, const char* column, uint64_t row, Sink frame, Sink error) {
  return guarded(error, [&] {
    const TableRecord& keywords = table->tableDesc()[column].keywordSet();
    if (!keywords.isDefined("MEASINFO")) return;
    const TableRecord& info = keywords.subRecord("MEASINFO");
    if (info.isDefined("Ref")) return send(frame, info.asString("Ref"));
    if (!info.isDefined("VarRefCol")) return;
    const TableColumn references(*table, info.asString("VarRefCol"));
    checked(*table, row);
    if (references.columnDesc().dataType() == TpString) return send(frame, references.asString(row));
    if (!info.isDefined("TabRefCodes")) return;
    const Vector<uInt> codes = info.toArrayuInt("TabRefCodes");
    const Vector<String> names = info.asArrayString("TabRefTypes");
    for (size_t i = 0; i < codes.size() && i < names.size(); ++i) {
      if (Int(codes[i]) == references.asInt(row)) return send(frame, names[i]);
    }
  });
}

bool wtile_table_add_column(Table* table, const NewColumn* column, Sink error) {
  return guarded(error, [&] {
    with_type(column->kind, [&](auto element) {
      ColumnDesc description = describe<decltype(element)>(*column);
      add_keywords(description.rwKeywordSet(), *column);
      if (column->storage == Storage::Shared) return table->addColumn(description);
      const String manager = unused_manager_name(*table, String(column->name) + "_storage");
      if (column->storage == Storage::Own) {
        return table->addColumn(description, StandardStMan(manager, kOwnBucketBytes));
      }
      const IPosition tile = position(column->tile, column->axes + 1);
      if (column->shape) return table->addColumn(description, TiledColumnStMan(manager, tile));
      table->addColumn(description, TiledShapeStMan(manager, tile));
    });
  });
}

bool wtile_table_remove_column(Table* table, const char* column, Sink error) {
  return guarded(error, [&] { table->removeColumn(String(column)); });
}

bool wtile_table_rename_column(Table* table, const char* column, const char* name, Sink error) {
  return guarded(error, [&] { table->renameColumn(String(name), String(column)); });
}

// Gives each undefined cell of a complex column the shape that it has in the column `like`.
bool wtile_table_define_cells(Table* table, const char* name, const char* like, Sink error) {
  return guarded(error, [&] {
    ArrayColumn<Complex> column(*table, name);
    if (column.columnDesc().isFixedShape()) return;
    const TableColumn pattern(*table, like);
    for (rownr_t row = 0; row < table->nrow(); ++row) {
      if (!column.isDefined(row) && pattern.isDefined(row)) column.setShape(row, pattern.shape(row));
    }
  });
}

bool wtile_table_attach_subtable(Table* table, const char* name, Table* subtable, Sink error) {
  return guarded(error, [&] { table->rwKeywordSet().defineTable(name, *subtable); });
}

bool wtile_table_mark_measurement_set(Table* table, Sink error) {
  return guarded(error, [&] {
    table->rwKeywordSet().define("MS_VERSION", Float(2));
    table->tableInfo().setType(TableInfo::type(TableInfo::MEASUREMENTSET));
    TableColumn(*table, "FLAG_CATEGORY").rwKeywordSet().define("CATEGORY", Vector<String>());
  });
}

}  // extern "C"
