"""CSV variants: each gives the clean result, or an error that names the cause."""

from tests.support import HEADER, CliTestCase

CLEAN = HEADER + "Nail,12,5,3,1\nGlue,7,90,2,0\n"
ROWS = [["Nail", 12, 5, 3, 1], ["Glue", 7, 90, 2, 0]]
SEMICOLONS = HEADER.replace(",", ";")


class LayoutTests(CliTestCase):
    def test_layout_variants_equal_the_clean_table(self):
        for template, text in {
            "semicolons": CLEAN.replace(",", ";"),
            "tabs": CLEAN.replace(",", "\t"),
            "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
            "any separator": "sep=|\n" + CLEAN.replace(",", "|"),
            "a row in one cell": CLEAN.replace("Glue,7,90,2,0", '"Glue,7,90,2,0"'),
            "and padded": CLEAN.replace("Glue,7,90,2,0", '"Glue,7,90,2,0",,,,'),
            "a separator ends each row": HEADER + "Nail,12,5,3,1,\nGlue,7,90,2,0,\n",
            "a huge unused cell": CLEAN.replace("r\n", "r,x\n").replace(
                "1\n", f"1,{'x' * 140_000}\n"
            ),
            "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
            "CR": CLEAN.replace("\n", "\r"),
            "no last line end": CLEAN.strip(),
            "quotes": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
            "padding": CLEAN.replace(",", " \xa0, \xa0"),
            "padded quotes": HEADER + ' "Nail" , "12"\xa0,\xa0"5" ,3,"1" \nGlue,7,90,2,0',
            "title": "Stock\nExported on 1,2,3,4,5,6,7\n\n" + CLEAN,
            "title of labels": "Store:,Main,Date:,today,Warehouse:,2,Fecha:,x,Tienda,y,Local\n"
            + CLEAN,
            "empty rows": CLEAN.replace("\n", "\n\n,,,,\n  \n"),
            "trailing columns": CLEAN.replace("\n", ",,,\n"),
            "other columns": "id,stock,note,reorder,item,lead time,sales\n"
            '1,5,"a,b,c,d,e,f,g\nh",1,Nail,3,12\n2,90,#¡DIV/0!,0,Glue,2,7',
            "totals": CLEAN.replace("Glue", "Subtotal,12,5\nADHESIVES,,,,\nGlue")
            + "TOTAL:,19,95,,1",
            "header repeated": CLEAN.replace("Glue", HEADER + "Glue"),
            "Spanish": CLEAN.replace(
                HEADER, "ARTICULO,Ventas_Mes, Existencias ,días  de entrega,¿Reponer?\n"
            ),
            "own name first": "sku,name,inventario,stock,sales,lead time,reposición,reorder\n"
            "1,Nail,0,5,12,3,40,1\n2,Glue,0,90,7,2,50,0",
        }.items():
            with self.subTest(template):
                self.assertEqual(self.parse_input_rows(self.write_file(text)), ROWS)

    def test_malformed_rows_are_reported_by_line(self):
        for row, phrase in {
            "Tape,1,5,2,3,1": "beyond the last header",
            '"Tape,1,2,3,1\nRope,1,2,3,1': "quote",
            '"Tape,1,2,3,1\nPipe 1/2",1,2,3,1': "quote",
            "Tape;1;2;3;1": "whole row in one cell",
            "Tape;1,5;2;3;1": "its separator is ';'",
            "Tape,1,200,5,3,": "shifted by a separator",
        }.items():
            with self.subTest(row):
                self.assert_run_fails([self.write_file(CLEAN + row)], "table.csv", "line 4", phrase)

    def test_encodings_and_workbooks(self):
        text = CLEAN.replace("Nail", "Añil")
        for encoding in ("cp1252", "utf-16"):
            path = self.write_file(text, encoding=encoding)
            self.assert_run_fails([path], "CSV UTF-8", "--encoding cp1252", "--encoding utf-16")
            self.assertEqual(self.parse_input_rows(path, "--encoding", encoding)[0][0], "Añil")
        for name in ("a.xlsx", "a.XLS", "a.ods"):
            self.assert_run_fails([self.write_file("PK", name)], "workbook", "CSV UTF-8")
        self.assert_run_fails([self.write_file(b"PK\3\4...", "renamed.csv")], "workbook")
        self.assertEqual(
            self.parse_input_rows(self.write_file(CLEAN.replace(",", "\t"), "text.xls")), ROWS
        )

    def test_encoding_hint_works_and_omits_the_failed_one(self):
        path = self.write_file(CLEAN, encoding="utf-16-le")
        result = self.assert_run_fails([path, "--encoding", "utf-16"], "--encoding utf-16-le")
        self.assertNotIn("--encoding utf-16 ", result.stderr)
        self.assertEqual(self.parse_input_rows(path, "--encoding", "utf-16-le"), ROWS)
        path = self.write_file(CLEAN.replace("Nail", "Árbol"), encoding="utf-8-sig")
        result = self.assert_run_fails(
            [path, "--encoding", "cp1252"], "byte-order mark", "--encoding utf-8"
        )
        self.assertNotIn("--encoding cp1252", result.stderr)

    def test_shifted_short_row_is_an_error(self):
        text = "name,price,sales,stock,min,active\nBar,12.5,6,40\n{},95.5,6,40\nPedal,8.5,6,40\n"
        self.assert_run_fails(
            [self.write_file(text.format("Chain 36, cog 14")), "--lead-time", 3], "line 3", "shif"
        )
        self.assert_run_succeeds(
            self.write_file(text.format("Chain") + "Bell,ask,6,40\nSeat,9,6,40,2\n"),
            "--lead-time",
            3,
        )

    def test_spanish_libreoffice_file(self):
        text = (
            "Inventario enero;;;;;\n;;;;;\n"
            "Artículo;Ventas mes;Existencias;Días de entrega;Reponer;Margen\n"
            '"Cañería 1/2""";1.234,50;1.200;20;VERDADERO;#DIV/0!\n'
            '"Añil; azul";2,25;90;3;FALSO;\nÑandú;30;#N/A;3;;\nTotal;1266,75;;;;\n'
        )
        rows = [['Cañería 1/2"', 1234.5, 1200, 20, 1], ["Añil; azul", 2.25, 90, 3, 0]]
        self.assertEqual(
            self.parse_input_rows(self.write_file(text)), [*rows, ["Ñandú", 30, None, 3, None]]
        )

    def test_line_numbers_count_every_newline_style(self):
        rows = '"a\r\nb\rc\nd",1,2,3,1\n' * 600
        self.assert_run_fails([self.write_file(HEADER + rows + "B,x,2,3,1")], "line 2402,")
        self.assert_run_fails(
            [self.write_file(HEADER + rows + '"B"x,1,2,3,1')], "line 2402:", "quote"
        )

    def test_empty_files_are_errors(self):
        self.assert_run_fails([self.write_file("\n")], "is an empty file")
        self.assert_run_fails([self.write_file(HEADER)], "no rows")

    def test_files_may_have_different_dialects(self):
        past = self.write_file(CLEAN.replace("Nail,12", "Añil,12.5"))
        week = self.write_file(
            "Inv;Artículo;Vta;Lead time;reorder\n1.200;Ñu;2,5;4;?\n", "w.csv", "cp1252"
        )
        each = "--encoding w.csv=cp1252"
        self.assert_run_fails([past, "--encoding", "typo.csv=cp1252"], "names none")
        self.assert_run_fails([past, "--decide", week], "w.csv", '--encoding "w.csv=cp1252"')
        rows = self.parse_input_rows(past, "--decide", week, *each.split())
        self.assertEqual(rows[::2], [["Añil", 12.5, 5, 3, 1], ["Ñu", 2.5, 1200, 4, None]])


class CellTests(CliTestCase):
    def test_boolean_spellings(self):
        for pair in ["1.0/0.0", "1/-1", "Yes/NO", "y/n", "Sí/no", "TRUE/false", "verdadero/FALSO"]:
            yes, no = pair.split("/")
            path = self.write_file(HEADER + f"Nail,12,5,3,{yes}\nGlue,7,90,2,{no}\n")
            self.assertEqual(self.parse_input_rows(path), ROWS, pair)

    def test_number_formats(self):
        for cell, number in {
            "12,5": 12.5, "12.5": 12.5, "1.234,50": 1234.5, "1,234.50": 1234.5, "1 234": 1234,
            "1\xa0234,5": 1234.5, "39.": 39, "1.2E+02": 120, "1,2E+02": 120, "-4": -4, "−4": -4,
            "0.125": 0.125, "1.234.567": 1234567, "1234,567": 1234.567, ",5": 0.5,
            "１２": 12, "(5)": -5, "-   5,00": -5, "'-3": -3, "(1.234,5)": -1234.5,
        }.items():  # fmt: skip
            for text in (f"{SEMICOLONS}A;1;{cell};3;1", f'{HEADER}A,1,"{cell}",3,1'):
                self.assertEqual(self.parse_input_rows(self.write_file(text))[0][2], number, text)

    def test_any_mapped_cell_resolves_the_decimal_separator(self):
        for other, stock in [("2.5", 208.315), ("2,5", 208315)]:
            text = SEMICOLONS + "A;1;208.315;3;1\n" * 1500 + f"B;1;1;{other};0"
            self.assertEqual(self.parse_input_rows(self.write_file(text))[0][2], stock)

    def test_assumed_thousands_are_reported(self):
        for text in (f'{HEADER}A,1,"1,200",3,1', f"{SEMICOLONS}A;1;1.200;3;1"):
            self.assertEqual(self.parse_input_rows(self.write_file(text))[0][2], 1200)
            self.assertIn(
                "read as thousands", self.assert_run_succeeds(self.write_file(text[:-1])).stdout
            )

    def test_ambiguous_number_requires_the_option(self):
        for text, decimal, thousands in [
            (f"{HEADER}A,1,1.200,3,1", "point", "comma"),
            (f"{SEMICOLONS}A;1;1,200;3;1", "comma", "point"),
            (f"{HEADER}A,1,1.200,3,1".replace(",", "\t"), "point", "comma"),
        ]:
            path = self.write_file(text)
            self.assert_run_fails(
                [path], 'line 2, column "stock"', "200", "--decimal point", "--decimal comma"
            )
            self.assertEqual(self.parse_input_rows(path, "--decimal", decimal)[0][2], 1.2)
            self.assertEqual(self.parse_input_rows(path, "--decimal", thousands)[0][2], 1200)

    def test_missing_value_excludes_the_row(self):
        for cell in [
            "",
            "not stocked",
            "N/D",
            "NA",
            "n/a",
            "NaN",
            "#N/A",
            "#¡DIV/0!",
            "#VALUE!",
            "#¿NOMBRE?",
            "Err:502",
        ]:
            result = self.assert_run_succeeds(self.write_file(CLEAN + f"Rope,1,{cell},3,1"))
            self.assertIn("set aside 1 row with no stock: Rope", result.stdout)
            self.assertEqual(
                list(self.read_output_rows("predicciones.csv")[2].values()), ["Rope", "1", "", ""]
            )

    def test_dash_is_zero_only_in_a_column_without_zeros(self):
        self.assertEqual(
            self.run_and_read_quantities(self.write_file(CLEAN + "Rope,30, -   ,3,")),
            {"Rope": "40"},
        )
        self.assertIn('"-" is read as zero in "stock"', self.last_result.stdout)
        path = self.write_file(CLEAN + "Tape,30,0,3,1\nRope,30,-,3,")
        self.assertEqual(self.run_and_read_quantities(path), {"Rope": "check"})

    def test_many_combining_marks_are_rejected(self):
        self.assert_run_fails(
            [self.write_file(CLEAN + "Rope,1,2,3,x" + "\u0301\u0316" * 50_000)], "not a yes"
        )

    def test_invalid_cells_are_reported(self):
        for cell in [
            "lots",
            "inf",
            "1e999",
            "9" * 400,
            "$5",
            "5 €",
            "1_000",
            "5%",
            "1-2",
            "1 2",
            "1.2.3",
        ]:
            path = self.write_file(CLEAN + f"Rope,1,{cell},3,1")
            self.assert_run_fails([path], "table.csv", f'line 4, column "stock": "{cell[:20]}')
        self.assert_run_fails([self.write_file(CLEAN + "Rope,1,2,-3,1")], '"-3" is negative')
        self.assert_run_fails([self.write_file(CLEAN + "Rope,1,2,3,2")], '"2" is not a yes or a no')
        self.assert_run_fails(
            [self.write_file(SEMICOLONS + "A;1.5;1;1;1\nB;2,5;1;1;0")], '"1.5"', '"2,5"', "decimal"
        )

    def test_at_most_twenty_invalid_cells_are_listed(self):
        text = HEADER + '"Two\nlines",1,2,3,1\n' + "A,1,2,3,1\n" * 1100 + "B,x,2,3,maybe\n" * 30
        lines = self.assert_run_fails([self.write_file(text)]).stderr.splitlines()[1:]
        self.assertEqual(
            [int(line.split()[1][:-1]) for line in lines], sorted([*range(1104, 1114)] * 2)
        )
