"""Every sales line lands in exactly one category, and the categories add up."""

import csv
import io
import random
import re
from collections import Counter

from tests.support import ShopTestCase, get_date

CANCELLED_STATUSES = """Payment failed|Cancelled (customer)|checkout-draft|declined|expired|trash
|wc-trash|ORDER_CANCELED|Voided by manager|PaymentFailed|Pago rechazado|Venta anulada por error
|Pedido cancelado - sin stock|Caducado|En la papelera|Pago fallido
|Fully refunded|No pagado: anulado"""
SALE_STATUSES = """Payment received|partially_refunded|pending|Not cancelled|Pendiente de pago
|Reembolsado parcialmente|Parcialmente reembolsado|No anulada|Sin devolución|Return requested
|Uncancelled|Not yet voided|Credit|Venta a crédito|Avoided"""
RETURN_STATUSES = "Credit Memo|CreditNote|Sales Return|Nota de crédito|Factura rectificativa"


def split_statuses(text):
    return [status.strip() for status in text.split("|")]


class CategoryTests(ShopTestCase):
    def read_reconciliation(self):
        """Return the report's lines and units by category."""
        report = self.snapshot_outputs()["informe.html"].decode().split("Every line of")[1]
        rows = re.findall(r'<td class="text">(.*?)</td><td>(.*?)</td><td>(.*?)<', report)
        return {name: (int(lines.replace(",", "")), float(units)) for name, lines, units in rows}

    def run_with_status(self, header, usual, status):
        """Run with three more axes a day under `status`, and return the axe's monthly sales."""
        template = f"{{}},S1,2,{usual}\n{{}},A1,4,{usual}\n{{}},A1,3,{status}\n"
        self.write_exports(header=f"date,code,quantity,{header}\n", template=template)
        self.run_shop()
        return self.read_sheet_cell("Axe", "monthly_sales")

    def test_status_is_matched_by_its_words(self):
        for statuses, expected in [
            (CANCELLED_STATUSES, "120"),
            (SALE_STATUSES, "210"),
            (RETURN_STATUSES, "30"),
        ]:
            for status in split_statuses(statuses):
                self.assertEqual(self.run_with_status("Estado", "Paid", status), expected, status)
                listed = re.search("counted as sales: (.*)[.]", self.last_result.stdout)[1]
                self.assertEqual(set(listed.split(", ")), {"Paid", *[status] * (expected == "210")})

    def test_flag_column_cancels_its_true_lines(self):
        for header, usual, flagged in [
            ("Void?", "false", "true"),
            ("Is void", "0", "1"),
            ("¿Anulada?", "No anulada", "Sí"),
            ("Fecha de anulación", "", "2026-09-30"),
        ]:
            self.assertEqual(self.run_with_status(header, usual, flagged), "120", header)
            self.assertNotIn("counted as sales", self.last_result.stdout)

    def test_bare_type_marks_documents_and_not_categories(self):
        for value, expected in [("Credit Memo", "30"), ("Return vents", "210"), ("Abono", "210")]:
            self.assertEqual(self.run_with_status("Type", "Invoice", value), expected, value)

    def test_nameless_lines_are_unmatched(self):
        self.write_exports(extra_rows=self.build_sales_lines("{},,1\n", days=7))
        self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)
        stdout = self.last_result.stdout
        self.assertIn("  64 lines = 56 sale + 7 unmatched + 1 not a data row\n", stdout)
        self.assertIn("92% of the latest units matched", stdout)

    def test_nameless_totals_are_not_data(self):
        daily, last_day = "{},S1,2\n{},A1,1\n{},,3\n", get_date(0)
        for options, unmatched_count, total_count in [
            ({"extra_rows": ",,84\n"}, 0, 1),
            ({"template": daily}, 0, 28),
            ({"template": daily, "extra_rows": f"{last_day},,84\n"}, 0, 29),
            ({"extra_rows": f"{last_day},,6\n{last_day},,90\n"}, 1, 1),
        ]:
            self.write_exports(**options)
            self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)
            counts = self.read_reconciliation()
            self.assertEqual(counts["unmatched"][0], unmatched_count)
            self.assertEqual(counts["not a data row"][0], total_count + 1)

    def test_sales_column_without_a_period_yields_to_the_sales_file(self):
        for header, options, expected in [
            ("Sales", [], "60"),
            ("Ventas", [], "60"),
            ("Units sold", [], "60"),
            ("Ventas mes", [], "90"),
            ("Sales", ["--column", "monthly_sales=Sales"], "90"),
        ]:
            self.write_exports(f"code,product,stock,{header}\nS1,Saw,5,90.00\nA1,Axe,40,30.00\n")
            self.run_shop(*options)
            self.assertEqual(self.read_sheet_cell("Saw", "monthly_sales"), expected, header)

    def test_variant_with_its_parents_code_is_matched_by_name(self):
        for parent_stock, code in [("", ""), ("parent", "S1-L")]:
            stock = f"SKU,Name,Stock\nS1,Saw,{parent_stock}\n,Saw - S,40\n{code},Saw - L,5\n"
            self.write_exports(stock, "Name,SKU,Items sold\nSaw - S,S1,30\nSaw - L,S1,60\n")
            self.assertEqual(self.run_shop("--sales-days", 30), {"Saw - L": "85"})

    def test_coded_variant_name_matches_its_template_or_its_variant(self):
        template = "{},[V1] Saw (S),1\n{},[V2] Saw (L),1\n"
        for rows, expected in [
            (",Saw,5\n", {"Saw": "85"}),
            (",Saw - L,5\n,Saw - S,99\n", {"Saw - L": "40"}),
        ]:
            stock = f"Internal Reference,Name,stock\n{rows}A1,Axe,9\n"
            self.write_exports(stock, header="date,Product Variant,qty\n", template=template)
            self.assertEqual(self.run_shop(), expected)

    def test_printed_pages_are_read_and_a_report_pasted_twice_is_not(self):
        for footer in (
            "2026-09-30 13:20,,Page {},",
            ",,Página {} de 2,",
            "Printed by Ana,Pág. {},,",
        ):
            page = "Sales report,September,,\ncode,quantity,,\nS1,30,,\nA1,15,,\n" + footer + "\n"
            self.write_exports(sales=page.format(1) + page.format(2))
            self.assertEqual(self.run_shop("--sales-days", 30), self.DEFAULT_ORDER)
            self.assertIn("10 lines = 4 sale + 6 not a data row", self.last_result.stdout)
        self.write_exports(sales=page.format(1) * 2)
        self.assert_run_fails([self.shop_directory, "--sales-days", 30], "header is repeated")

    def test_export_saved_again_in_one_column_is_restored(self):
        for inner, outer in (",;", ";,"):
            rows = [["date", "code", "note", "quantity"]]
            for age in range(28):
                rows += [[get_date(-age), "S1", "a, b; c", 2], [get_date(-age), "A1", "", 1]]
            export, saved = io.StringIO(), io.StringIO()
            csv.writer(export, delimiter=inner).writerows(rows)
            lines = export.getvalue().splitlines()
            csv.writer(saved, delimiter=outer).writerows((x.split(outer) + [""])[:2] for x in lines)
            self.write_exports(sales=saved.getvalue())
            self.assertEqual(self.run_shop(), self.DEFAULT_ORDER)

    def generate_line(self, rng):
        """Return a category, and the cells of a line in it."""
        category = rng.choice(["sale", "return", "cancelled", "other location", "unmatched"])
        units, status = rng.randint(1, 9), rng.choice(split_statuses(SALE_STATUSES))
        code, store = rng.choice(["S1", "a1"]), rng.choice(["Here", "HERE", ""])
        if category == "return":
            units, status = rng.choice([(-units, status), (units, "Refund"), (-units, "Returned")])
        elif category == "cancelled":
            status = rng.choice(split_statuses(CANCELLED_STATUSES))
        elif category == "other location":
            store = "There"
        elif category == "unmatched":
            code = rng.choice(["X9", "", "N/A"])
        return category, [get_date(-rng.randrange(28)), code, units, store, status]

    def test_categories_add_up_to_the_lines_and_units_of_any_export(self):
        rng, header = random.Random(1), ["date", "code", "qty", "store", "status"]
        for _ in range(40):
            lines = [("sale", [get_date(-age), "S1", 500, "Here", ""]) for age in range(28)] * 2
            lines += [self.generate_line(rng) for _ in range(rng.choice([3, 40, 1500]))]
            stray = [get_date(rng.choice([-400, 90])), "A1", rng.choice([-3, 3]), "", ""]
            lines += [("outside the period", stray)] * rng.randint(0, 1)
            for cells in ([], ["Tools"], ["", "Total", 77], [get_date(0), "S1", ""], [""] * 5):
                lines += [("not a data row", cells)] * rng.randint(0, 2)
            rng.shuffle(lines)
            lines[:0] = [
                ("not a data row", cells) for cells in [["Sales"], header][rng.randrange(2) :]
            ]
            text, counts, units = io.StringIO(), Counter(), Counter()
            csv.writer(text, delimiter=rng.choice(",;\t")).writerows(cells for _, cells in lines)
            for category, cells in lines:
                for name in (category, "total"):
                    counts[name] += 1
                    units[name] += sum(cell for cell in cells if isinstance(cell, int))
            self.write_exports("code,stock,store\nS1,5,Here\nA1,9,Here\n", text.getvalue())
            self.assert_run_succeeds(self.shop_directory)
            actual = self.read_reconciliation()
            self.assertEqual(actual, {name: (counts[name], units[name]) for name in actual})
            self.assertEqual(actual["total"][0], len(text.getvalue().splitlines()))
